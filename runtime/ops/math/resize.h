// Resizing.
#pragma once

#include "runtime/ops/math/filters.h"

// Output i of the axis samples the input at (i + shift)·ratio + offset.
typedef struct ResizeAxis {
    int axis;
    Dim size;
    double shift, ratio, offset;
    double centre;   // the coordinate that the offset is worked out from, if any; kernels round it
    double widening; // of the filter
    bool crops;      // a sample outside the input is `fill`
} ResizeAxis;

typedef struct Resize {
    int count;
    ResizeAxis axes[MAX_RANK];
    Filter filter;
    double fill;
} Resize;

Tensor *math_resize(Eval *e, Tensor *x, Resize spec);
// Multiplies in `arithmetic`, and rounds down.
Dim math_scaled_size(Eval *e, Dim extent, double scale, DType arithmetic);
