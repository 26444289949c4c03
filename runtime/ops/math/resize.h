// Resizing.
#pragma once

#include "runtime/tensor/tensor.h"

// Output i of the axis samples the input at ratio·i + offset.
typedef struct Resize {
    int axis;
    Dim size;
    double ratio, offset;
    double centre; // the coordinate that the offset is worked out from, if any; kernels round it
} Resize;

Tensor *math_resize_linear(Eval *e, Tensor *x, Resize spec);
// Rounds down.
Dim math_scaled_size(Dim extent, double scale);
