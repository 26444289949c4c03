// Picking elements by what other tensors hold.
#pragma once

#include "runtime/tensor/tensor.h"

// The row-major positions of the elements that are not zero.
Tensor *math_true_positions(Eval *e, Tensor *x);
// Their coordinates, as [rank, count].
Tensor *math_nonzero(Eval *e, Tensor *x);
// Where `mask`, which has the shape of `x`, is true, the elements of `source` in turn.
Tensor *math_masked_scatter(Eval *e, Tensor *x, Tensor *mask, Tensor *source);
// Whether each element of `x` equals any of `set`.
Tensor *math_is_in(Eval *e, Tensor *x, Tensor *set);
// For each of `length` places, the last of the ascending `starts` that is not after it, or -1.
Tensor *math_segments(Eval *e, Tensor *starts, Dim length);

// NumPy's advanced indexing. An index is NULL for a whole axis, integers, or a mask.
Tensor *math_index(Eval *e, Tensor *x, Tensor *const *indices, int count);
Tensor *math_index_put(Eval *e, Tensor *x, Tensor *const *indices, int count, Tensor *values,
                       Function combine);
