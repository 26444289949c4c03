// Quantised tensors, whose elements stand for (code - zero) · scale.
#pragma once

#include "runtime/ops/math/windows.h"

// The numbers that the codes stand for. Both tensors broadcast to the codes.
typedef struct Grid {
    Tensor *scale;
    Tensor *zero;   // NULL for 0
    DType dtype;    // of the codes
    bool overflows; // a small float becomes NaN or infinite past its range, and does not saturate
} Grid;

typedef struct Quantised {
    Tensor *codes;
    Grid grid;
} Quantised;

// These two shape a scale or a zero point to broadcast to `like`. NULL gives NULL.
// It is one number, or a vector along `axis`.
Tensor *math_per_axis(Eval *e, Tensor *parameter, const Tensor *like, int64_t axis);
// It has an entry for each `size` elements along `axis`.
Tensor *math_per_block(Eval *e, Tensor *parameter, const Tensor *like, int64_t axis, Dim size);

// A cast to a small float that gives its largest value for what is beyond that.
Tensor *math_saturating_cast(Eval *e, Tensor *x, DType dtype);
// `x` and the scale have one dtype, in which it divides.
Tensor *math_quantise(Eval *e, Tensor *x, Grid grid);
// As ONNX Runtime quantises a softmax: it multiplies by the whole part of 1/scale. For the f32 that
// is nearest to 1/255, that is 254.
Tensor *math_quantise_by_whole_levels(Eval *e, Tensor *x, Grid grid);
// To u8, on the grid that just covers `x` and 0.
Quantised math_quantise_to_fit(Eval *e, Tensor *x);

Tensor *math_dequantise(Eval *e, Quantised x, DType dtype);

// The matrix product of the steps of both; with `windows`, their convolution. It is an f32 that has
// yet to be rounded, and is exact where the codes are integers.
Tensor *math_product_of_steps(Eval *e, Quantised a, Quantised b, const Windows *windows);
// That as an i32.
Tensor *math_integer_product(Eval *e, Quantised a, Quantised b, const Windows *windows);
// Takes such a product to `grid`. `scale` is the product of its factors' scales.
Tensor *math_requantise(Eval *e, Tensor *product, Tensor *scale, Grid grid);
