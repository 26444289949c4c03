// What the host wants to know of a device's work, but need not know at once.
//
// To read a number back is to wait until the device is idle, and it then stays idle until the host
// has sent it more. So a record that has a readback leaves its scores on the device, side
// by side, with one flag that any index out of range sets. One copy then fetches them all.
//
// Until that copy, nothing that such a record computed is known to be valid. Each target of a score
// must stay where it is.
#pragma once

#include "runtime/record/memory.h"

enum { MAX_READBACK_SCORES = 64 }; // about a layer of a dense capture, in 13 kB

// As it lies on the device, for kernels to write to.
typedef struct ReadbackRoom {
    Cell index_flag;
    Score scores[MAX_READBACK_SCORES];
} ReadbackRoom;

// Zero-initialise one to make it.
typedef struct Readback {
    Array room;                          // from its first use until it is fetched
    Score *targets[MAX_READBACK_SCORES]; // where each score that was launched is to end up
    int count;
} Readback;

// NULL if results must be read at once: `readback` is NULL, or `device` is the host or has no
// memory.
ReadbackRoom *readback_room(Readback *readback, const Backend *device);
// Fills in the targets, and starts afresh. False if an index was out of range or the device has
// failed; then all that was computed with it is void.
bool readback_fetch(Readback *readback);
