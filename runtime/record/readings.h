// What the host wants to know of a device's work, but need not know at once.
//
// To read a number back is to wait until the device is idle, and it then stays idle until the host
// has sent it more. So a record that has a queue of readings leaves its scores on the device, side
// by side, with one flag that any index out of range sets. One copy then fetches them all.
//
// Until that copy, nothing that such a record computed is known to be valid. Each target of a score
// must stay where it is.
#pragma once

#include "runtime/record/memory.h"

enum { MAX_READINGS = 64 }; // about a layer of a dense capture, in 13 kB

// Zero-initialise one to make it.
typedef struct Readings {
    Array room; // on the device, from the first reading until they are fetched
    Score *targets[MAX_READINGS];
    int count;
} Readings;

// These give a place on `device` for a kernel to write to, or NULL if it must be read at once.
Cell *readings_index_flag(Readings *readings, const Backend *device);
Score *readings_next_score(Readings *readings, const Backend *device);
// A kernel has been launched to write the next score, which is to end up in `target`.
void readings_add(Readings *readings, Score *target);

// Fills in the targets, and empties the queue. False if an index was out of range or the device has
// failed; then all that was computed with this queue is void.
bool readings_fetch(Readings *readings);
