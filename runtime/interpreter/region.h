// Running a region or a function's body from within the node that owns it.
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

// NULL, after an error, if `arg` is no region.
const Graph *call_region(Call *c, const Arg *arg);
// Fills `results`, which may be the same slots as `inputs`, with the body's outputs.
bool region_run(Call *c, const Graph *body, Helds inputs, Helds results);
// The same, into new slots. They are none after an error.
Helds region_results(Call *c, const Graph *body, Helds inputs);

// Fails if a loop that runs `body` so many times is past the limits.
bool region_may_repeat(Call *c, const Graph *body, Dim turns);

// Whether a tensor of one element is true, or DIM_UNKNOWN in MODE_SHAPES.
Dim region_condition(Call *c, const Held *condition);
Helds region_choose(Call *c, const Held *condition, const Graph *if_true, const Graph *if_false,
                    Helds inputs);

// A body that takes the state, a slice of each scanned tensor, and then the fixed values. It gives
// the next state, and then the slices of new tensors.
typedef struct Scan {
    const Graph *body;
    Helds state, fixed;
    Tensors scanned; // along their first axis
} Scan;

// The last state, and then the new tensors.
Helds region_scan(Call *c, Scan scan);

// For a loop of unknown length in MODE_SHAPES. Runs the body until the shapes of `state` hold for
// each turn. They are among both its `inputs` and its `results`.
bool region_settle_shapes(Call *c, const Graph *body, Helds inputs, Helds results, Helds state,
                          Helds next_state);
// Joins a sequence along a new first axis. If it is empty, `declared` is the type of an item.
Tensor *region_stack(Eval *e, const Held *sequence, const Type *declared);
// What stacking `count` like `item` would give, in MODE_SHAPES.
Tensor *region_stack_unknown(Eval *e, const Held *item, Dim count);

// The operator of a node that calls one of the model's functions.
extern const Operator FUNCTION_CALL;
