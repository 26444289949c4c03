// A line on the terminal that says how far long work has got, and stopping that work by Ctrl-C.
#pragma once

#include "runtime/kernels/backend.h"

// Zero-initialise one to make it.
typedef struct Progress {
    bool reports_when_interrupted; // so the first Ctrl-C ends the work, and not the program
    const char *title;             // NULL if nothing is to be shown
    double started, next_line;     // in seconds
    size_t step, steps;
} Progress;

Watcher progress_start(Progress *progress, const char *title, bool quiet);
// For work that walks the graph several times.
void progress_step(Progress *progress, size_t step, size_t steps);
// Before anything else is printed.
void progress_erase(void);
