// How far a walk over the main graph has got, for the backend's watcher.
#pragma once

#include "runtime/interpreter/frame.h"

typedef struct Pace {
    Meter meter;
    Frame *frame;
    const bool *needed;  // by value id; NULL for all
    double *work_before; // each node and the end; estimated when it is first asked for
    size_t node;
    bool has_stopped;
} Pace;

// Gives `frame`, whose inputs are bound, the meter. `pace` must stay where it is.
void pace_start(Pace *pace, Frame *frame, const bool *needed);
// Call it before each node. Once it is false, all that has the meter fails.
bool pace_reach(Pace *pace, size_t node);
