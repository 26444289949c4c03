// The noise of what a scatter adds or multiplies together in each place.
//
// Unlike a reduction, a scatter has no accumulator to keep wide. A usual kernel updates the result
// itself, and on a GPU does so atomically and in no fixed order.
#pragma once

#include "runtime/tensor/tensor.h"

Expr *noise_of_landing(Eval *e, Tensor *x, Tensor *indices, Tensor *updates, int axis, Expr *result,
                       bool adds);
// What puts an error of `lost` within reach, even if every element has it.
Expr *noise_of_stalling(Eval *e, Expr *lost);
