// Running a subgraph or a function's body from within the node that owns it.
#pragma once

#include "runtime/ops/call.h"

// Some of the slots of an evaluation.
typedef struct Helds {
    Held **items;
    size_t count;
} Helds;

Helds helds_new(Eval *e, size_t count);
// Empty past the end.
Helds helds_from(Helds all, size_t first);
Helds helds_joined(Eval *e, Helds a, Helds b);
// What these arguments hold. A list gives each of its items, and a none holds nothing.
Helds call_helds(Call *c, const Arg *args, size_t count);
// Those of the node's arguments that have no name.
Helds call_positional_helds(Call *c);
// Sets the node's results. There may be more of them than it has outputs.
Tensor *call_set_helds(Call *c, Helds results);

// NULL, after an error, if `arg` is no subgraph.
const Graph *call_region(Call *c, const Arg *arg);
// Fills `results`, which may be the same slots as `inputs`, with the body's outputs.
bool body_run(Call *c, const Graph *body, Helds inputs, Helds results);
// The same, into new slots. They are none after an error.
Helds body_results(Call *c, const Graph *body, Helds inputs);

// Fails if a loop that runs `body` so many times is past the limits.
bool body_may_repeat(Call *c, const Graph *body, Dim turns);

// Whether a tensor of one element is true, or DIM_UNKNOWN in MODE_SHAPES.
Dim body_condition(Call *c, const Held *condition);
Helds body_choose(Call *c, const Held *condition, const Graph *if_true, const Graph *if_false,
                  Helds inputs);

// A body that is run turn after turn. It gives the next state, and then the slices of new tensors.
typedef struct Loop {
    const Graph *body;
    Helds inputs, state, outputs; // the state is some of the inputs
    Dim turns;
    // Sets the other inputs, or ends the loop. In MODE_SHAPES it is called once, for DIM_UNKNOWN.
    bool (*begin_turn)(Call *c, const struct Loop *loop, Dim turn);
    bool may_end_early;
    size_t skipped;  // outputs before the state, which are for `begin_turn`
    Tensors scanned; // likewise
} Loop;

// The last state, and then the new tensors. One that the node does not want is left a sequence.
Helds body_loop(Call *c, const Loop *loop);

// A loop whose body takes the state, a slice of each scanned tensor, and then the fixed values.
typedef struct Scan {
    const Graph *body;
    Helds state, fixed;
    Tensors scanned; // along their first axis
} Scan;

Helds body_scan(Call *c, Scan scan);

// For a loop of unknown length in MODE_SHAPES. Runs the body until the shapes of `state` hold for
// each turn. They are among both its `inputs` and its `results`.
bool body_settle_shapes(Call *c, const Graph *body, Helds inputs, Helds results, Helds state,
                        Helds next_state);
// Joins a sequence along a new first axis. If it is empty, `declared` is the type of an item.
Tensor *body_stack(Eval *e, const Held *sequence, const Type *declared);

// The operator of a node that calls one of the model's functions.
extern const Operator FUNCTION_CALL;
