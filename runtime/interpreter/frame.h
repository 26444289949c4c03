// A frame holds the values of one walk over a graph, and executes nodes on them.
#pragma once

#include "ir/walk.h"
#include "runtime/interpreter/held.h"

// A call of one of the model's functions, while its body runs.
typedef struct Caller {
    const Node *node;
    const LocalFunction *function;
    const struct Caller *outer;
} Caller;

// What an engine gave as a node's last result, or NULL. A tie takes that answer if it is allowed.
typedef struct KnownResults {
    const View *(*of)(void *context, const Node *node);
    void *context;
} KnownResults;

typedef struct Frame {
    Arena arena;
    Model *model;
    const Backend *backend;
    Mirrors mirrors;
    Rules rules;
    bool drops_noise; // so MODE_BUDGET gives exact values, at the cost of those alone
    // By value id: it is only to be held against a capture. If this is set, large results are left
    // for their uses to compute, and have no arrays.
    const bool *is_scored;
    // All but small results are left so, as only a part of them will be asked for.
    bool is_lazy;
    Meter *meter;               // may be NULL
    Readback *readback;         // likewise
    KnownResults known_results; // may be zero
    Map operators, functions;
    Held **held;       // by value id
    Observations seen; // of the nodes that it executed. The caller zeroes it when it likes

    // Of the subgraphs and functions that are running.
    const Caller *caller;
    int depth;
    int64_t inner_nodes;
    const Node **last_uses; // as graph_last_uses gives them, for all graphs at once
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
// Drops the operands and the results of each.
void frame_drop_nodes(Frame *frame, const Nodes *nodes);
// What is held; or else the value's own data; or else, in MODE_SHAPES, its declared type.
Held frame_held(const Frame *frame, Eval *e, const Value *value);
// The same as a tensor. A complex one has a last axis of two.
Tensor *frame_tensor(const Frame *frame, Eval *e, const Value *value);

// Whether a result of this shape would be left for its uses to compute.
bool frame_defers(const Frame *frame, const Value *value, const Shape *shape);
// Computes and holds the node's results. The error gives the cause, and not the place.
Outcome frame_execute(Frame *frame, const Node *node, Error *error);
// The same for a node of one result, which `lower` gives in place of its operator.
struct Call;
typedef Tensor *StandInLowering(Eval *e, struct Call *call, const void *context);
Outcome frame_execute_as(Frame *frame, const Node *node, StandInLowering *lower,
                         const void *context, Error *error);

// For each result of a node of `graph`, by id, the last node there that needs it. NULL for the
// graph's outputs and for all other values, which must stay.
const Node **graph_last_uses(Arena *arena, const Model *model, const Graph *graph);
// Drops what nothing after `node` needs.
void frame_drop_finished(Frame *frame, const Node *node, const Node *const *last_uses);
// The same, in a walk over the whole of the graph or subgraph that `node` is in.
void frame_leave_node(Frame *frame, const Node *node);
