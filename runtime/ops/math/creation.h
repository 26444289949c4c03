// Tensors that are made from a few numbers.
#pragma once

#include "runtime/tensor/tensor.h"

// Memory that nothing has written. It reads as zeros, and cannot be judged.
Tensor *math_undefined(Eval *e, DType dtype, const Shape *shape);
// 0, 1, 2 and so on along one axis of `rank`. The others have size 1.
Tensor *math_places(Eval *e, int rank, int axis, Dim extent);
// For each element of a matrix, how far above the main diagonal it is.
Tensor *math_diagonal_offsets(Eval *e, Dim rows, Dim columns);
// True at each index along a new axis. An index outside it gives no true element.
Tensor *math_one_hot(Eval *e, Tensor *indices, Dim depth, int64_t axis);

// How many steps from `start` fall short of `end`.
Dim math_range_length(Eval *e, Dim start, Dim end, Dim step);
// Those steps, from scalars of one dtype, by a kernel that may add `step` over and over.
Tensor *math_range(Eval *e, Tensor *start, Tensor *end, Tensor *step);
// `count` evenly spaced numbers, each measured from the nearer of two floating-point ends.
Tensor *math_linspace(Eval *e, Tensor *start, Tensor *end, Dim count);
