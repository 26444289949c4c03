// A frame holds the values of one walk over a graph, and executes nodes on them.
#pragma once

#include "ir/graph.h"
#include "runtime/tensor/tensor.h"

// A value between the node that made it and those that use it.
typedef struct Held {
    Array value;   // has only a shape, and no base, if the elements are not known
    Array noise;   // has no base if there is none
    Tensor traits; // without its expressions
    bool spoilt;   // its non-finite elements come from a fault, so what they touch cannot be judged
} Held;

// What the nodes that a frame executed did. The caller zeroes it when it likes.
typedef struct Observations {
    unsigned lowerings;  // a bit for each Lowering
    Dim smallest_lookup; // the fewest entries that an index went into; 0 if none did
    bool lost_constant;
    int64_t empty_rows;
} Observations;

typedef struct Frame {
    Arena arena;
    Model *model;
    const Backend *backend;
    Mirrors mirrors;
    Rules rules;
    Map operators;
    Held **held; // by value id
    Observations seen;
} Frame;

typedef enum Outcome {
    OUTCOME_DONE,
    OUTCOME_UNSUPPORTED, // irlens cannot compute it
    OUTCOME_INVALID      // no one can, on these operands
} Outcome;

// The model must get no new values while the frame lasts. MODE_SHAPES computes on the host.
void frame_open(Frame *frame, Model *model, const Backend *backend, Rules rules);
void frame_close(Frame *frame);
// An evaluation under the frame's rules. The caller calls record_free on its record.
Eval frame_eval(Frame *frame);

// Gives `value` the elements of `view`, to be taken as `dtype`. They must outlast the frame.
Held *frame_bind(Frame *frame, const Value *value, const View *view, DType dtype);
// Gives `value` a share of `held`.
void frame_share(Frame *frame, const Value *value, const Held *held);
void frame_drop(Frame *frame, const Value *value);
// What is held; or else the value's own data; or else, in MODE_SHAPES, its declared type.
Tensor *frame_tensor(const Frame *frame, Eval *e, const Value *value);

// Computes and holds the node's results. The error gives the cause, and not the place.
Outcome frame_execute(Frame *frame, const Node *node, Error *error);

// For each result of a node of `graph`, by id, the last node there that needs it. NULL for the
// graph's outputs and for all other values, which must stay.
const Node **graph_last_uses(Arena *arena, const Model *model, const Graph *graph);
// Drops what nothing after `node` needs.
void frame_drop_finished(Frame *frame, const Node *node, const Node *const *last_uses);
