// How the program ends: by a signal, for lack of memory, or when its command returns. A run that
// fails or is stopped takes away its temporary files, and the files and folders that it added.
#pragma once

#include "runtime/kernels/backend.h"

// Call it first, on the main thread.
void process_start(void);
// Returns `code` for main to return, unless an interrupt was put off: then that ends the program.
int process_finish(int code);

// A tensor that is refused memory then ends the run, as going on without it could change a verdict.
// One that is larger than the machine's whole memory fails only its node, and always will.
void process_watch_memory(Backend *host);

// While this is on, finished files and folders stay however the run ends.
void process_keep_results(bool keep);

// From now on the first SIGINT only makes process_is_interrupted true, which any thread may ask.
// A second one ends the program at once.
void process_defer_interrupt(void);
bool process_is_interrupted(void);
