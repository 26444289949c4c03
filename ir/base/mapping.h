// The files that this process has mapped, and how much of them stays resident. A page that is
// released can still be read. These functions may be called on any thread, and the last two on any
// memory: they leave alone what is not mapped.
#pragma once

#include "ir/base/file.h"

// The mapping lasts as long as `arena`. False, with errno set, if it cannot be made.
bool mapping_open(Arena *arena, int descriptor, size_t size, Bytes *bytes);
// Whether we have all but used up the mappings that the system allows a process.
bool mappings_are_spent(void);
// Call it after reading. Past 128 MB, what was read longest ago is released.
void mapping_note_read(Bytes part);
// For what will not be read again soon.
void mapping_release(Bytes part);
