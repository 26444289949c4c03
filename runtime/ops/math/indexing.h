// Reshaping, slicing and indexing.
#pragma once

#include "runtime/tensor/tensor.h"

// A size of -1 takes what is left.
Tensor *math_reshape(Eval *e, Tensor *x, Shape shape);
// As Python slices: an end counts from the back if negative, and is clamped.
Tensor *math_slice(Eval *e, Tensor *x, int64_t axis, Dim start, Dim end, int64_t step);
// The slice at `index`, without the axis. NULL gives NULL.
Tensor *math_select(Eval *e, Tensor *x, int64_t axis, Dim index);
// Consecutive pieces of these sizes, which must cover the axis.
Tensor **math_split(Eval *e, Tensor *x, int64_t axis, Ints sizes);
// `count` sizes of `size`, but the last, which takes what is left of `extent`.
Ints math_equal_pieces(Eval *e, Dim extent, Dim size, int count);
Tensor *math_pad(Eval *e, Tensor *x, int axis, Dim before, Dim after, double value);
// In these three, a negative index counts from the end.
// The axis is replaced by the axes of `indices`.
Tensor *math_take(Eval *e, Tensor *x, Tensor *indices, int64_t axis);
// The result has the shape of `indices`.
Tensor *math_gather_elements(Eval *e, Tensor *x, Tensor *indices, int64_t axis);
// The row-major position in the first `count` axes of `x` that these indices broadcast to.
Tensor *math_position(Eval *e, const Tensor *x, Tensor *const *indices, int count);
// `shape`, with the axes of `replacement` in place of `axis`.
Shape math_replace_axis(Eval *e, const Shape *shape, int axis, const Shape *replacement);
// `positions` as one axis, repeated along every other axis of `x`.
Tensor *math_spread_along(Eval *e, Tensor *positions, const Tensor *x, int axis);
// As math_take, for positions that a lowering worked out. They and the axis count from the front.
Tensor *math_take_positions(Eval *e, Tensor *x, Tensor *positions, int axis);
// Takes, for each position in the first `axes` axes, the slice that is there.
Tensor *math_take_at(Eval *e, Tensor *x, int axes, Tensor *positions);
