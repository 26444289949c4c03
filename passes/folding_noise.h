// What is left of the budget of nodes that were folded into a weight. An engine that runs the graph
// from before computes them with roundings of its own, and is not at fault for that.
#pragma once

#include "ir/ancestry.h"
#include "runtime/interpreter/frame.h"

// A frame in which such nodes are computed with their budgets.
void folding_frame_open(Frame *frame, Model *model, const Backend *backend);
// Gives `folded` the noise of `computed`, which the frame holds, if a plain `folded` says too
// little.
void folding_note_noise(Frame *frame, const Value *computed, Arena *arena, Data *folded);
// The same, for a result of the frame's main graph that is yet to be computed from its weights.
void folding_trace_noise(Frame *frame, Tracer *tracer, const Value *result, Arena *arena,
                         Data *folded);
