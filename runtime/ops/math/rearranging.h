// Patterns of movement that depend on shapes alone.
#pragma once

#include "runtime/tensor/tensor.h"

// Each source axis goes to its destination, and the others keep their order.
Tensor *math_move_axes(Eval *e, Tensor *x, Ints sources, Ints destinations);
Tensor *math_move_axis(Eval *e, Tensor *x, int64_t source, int64_t destination);
Tensor *math_reverse_axes(Eval *e, Tensor *x);
// Adds leading axes of size 1, or drops them.
Tensor *math_with_rank(Eval *e, Tensor *x, int rank);
Tensor *math_flatten(Eval *e, Tensor *x);
// Along a new axis.
Tensor *math_stack(Eval *e, Tensor *const *parts, int count, int64_t axis);

// Repeats the whole of each axis; or each element of one axis.
Tensor *math_tile(Eval *e, Tensor *x, Ints repeats);
Tensor *math_repeat_each(Eval *e, Tensor *x, int axis, Dim repeats);
Tensor *math_flip(Eval *e, Tensor *x, Axes axes);
// What is pushed off the end comes back at the start.
Tensor *math_roll(Eval *e, Tensor *x, int64_t axis, Dim shift);

// The two axes give way to a last one, which runs `offset` above their main diagonal.
Tensor *math_diagonal(Eval *e, Tensor *x, Dim offset, int64_t row_axis, int64_t column_axis);
// Its inverse, with zeros elsewhere. The two axes are counted in the result.
Tensor *math_embed_diagonal(Eval *e, Tensor *x, Dim offset, int64_t row_axis, int64_t column_axis);
// Zeroes what is below, or above, that diagonal of the last two axes.
Tensor *math_triangle(Eval *e, Tensor *x, Dim offset, bool keeps_upper);

// Trades the channels of [..., C, H, W] for squares of pixels, or back. A pixel's place in its
// square varies slowest along the channels, or fastest.
typedef enum BlockOrder { BLOCK_OUTERMOST, BLOCK_INNERMOST } BlockOrder;
Tensor *math_shuffle_blocks(Eval *e, Tensor *x, Dim block, BlockOrder order, bool to_space);

// A view with any strides, of the elements in row-major order.
Tensor *math_strided(Eval *e, Tensor *x, Ints sizes, Ints strides, Dim offset);
