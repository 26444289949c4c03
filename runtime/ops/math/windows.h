// Convolution and pooling. On [batch, channels, spatial...].
#pragma once

#include "runtime/tensor/tensor.h"

typedef struct WindowAxis {
    Dim size;
    int64_t stride, dilation;
    Dim before, after; // padding
} WindowAxis;

typedef struct Windows {
    int rank;
    WindowAxis axes[MAX_RANK];
    bool ceil;           // a last window may hang over the padding
    int64_t groups;      // for a convolution
    bool counts_padding; // for an average
    int64_t divisor;     // for an average, if it is not 0
} Windows;

// The padding that makes the output ceil(extent / stride) long. An odd one out goes at the end.
void math_pad_to_same(Eval *e, WindowAxis *axis, Dim extent);
Tensor *math_convolution(Eval *e, Tensor *x, Tensor *weight, Tensor *bias, Windows spec);
Tensor *math_max_pool(Eval *e, Tensor *x, Windows spec);
// For each window, the element of `positions` that lies where the first maximum of `x` does.
Tensor *math_max_pool_positions(Eval *e, Tensor *x, Tensor *positions, Windows spec);
Tensor *math_average_pool(Eval *e, Tensor *x, Windows spec);
// The last axes become `sizes` long.
Tensor *math_adaptive_average_pool(Eval *e, Tensor *x, Ints sizes);
