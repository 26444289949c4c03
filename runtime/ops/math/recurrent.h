// Recurrent layers.
#pragma once

#include "runtime/ops/math/cells.h"

// Runs over `x`, which is [steps, batch, features], and moves `state` to the end. Gives each step's
// hidden state. `lengths` may be NULL; past its length, a sequence stands still and gives zeros.
Tensor *math_recur(Eval *e, Tensor *x, Tensor *lengths, CellWeights weights, CellState *state,
                   Recurrence spec);
