// Windows laid out as columns, and columns added back into a plane.
#pragma once

#include "runtime/ops/math/windows.h"

// Columns are [batch, channels · taps, windows].
Tensor *math_unfold(Eval *e, Tensor *x, Windows spec);
// Into a plane of these `sizes`, adding where windows overlap.
Tensor *math_fold(Eval *e, Tensor *columns, Ints sizes, Windows spec);

// The length that `count` windows cover.
Dim math_covered_length(Eval *e, const WindowAxis *axis, Dim count);
// `weight` is [inputs, outputs of a group, taps...]. Padding is cut from the result, and a negative
// one lengthens it.
Tensor *math_transposed_convolution(Eval *e, Tensor *x, Tensor *weight, Tensor *bias, Windows spec);
