// The lowerings that ONNX and ATen share. An adapter only reads attributes and calls these.
//
// A lowering's parameters are one struct, which it notes in the record.
#pragma once

#include "runtime/tensor/tensor.h"

// indexing.c
// A size of -1 takes what is left.
Tensor *math_reshape(Eval *e, Tensor *x, Shape shape);
// As Python slices: an end counts from the back if negative, and is clamped.
Tensor *math_slice(Eval *e, Tensor *x, int64_t axis, Dim start, Dim end, int64_t step);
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
// Takes or replaces, for each position in the first `axes` axes, the slice that is there.
Tensor *math_take_at(Eval *e, Tensor *x, int axes, Tensor *positions);
Tensor *math_put_at(Eval *e, Tensor *x, int axes, Tensor *positions, Tensor *updates,
                    Function combine);

// activations.c
Tensor *math_relu(Eval *e, Tensor *x);
Tensor *math_leaky_relu(Eval *e, Tensor *x, double slope);
Tensor *math_elu(Eval *e, Tensor *x, double alpha, double scale, double input_scale);
Tensor *math_silu(Eval *e, Tensor *x);
Tensor *math_gelu(Eval *e, Tensor *x, bool by_tanh);

// linear.c
// With NumPy's rules for vectors and batches.
Tensor *math_matmul(Eval *e, Tensor *a, Tensor *b);
// alpha·a·b + beta·bias. `bias` may be NULL.
Tensor *math_gemm(Eval *e, Tensor *a, Tensor *b, Tensor *bias, double alpha, double beta);
Tensor *math_cumsum(Eval *e, Tensor *x, int64_t axis, bool exclusive, bool reverse);
// How many of `rows` to compute at once, so that `cost` elements for each stay a modest size.
Dim math_block_rows(const Eval *e, Dim rows, Dim cost);

// attention.c
typedef struct Softmax {
    Axes axes;
    bool zero_masked_rows; // a row of only minus infinity gives zeros, and not NaN
} Softmax;

typedef struct Attention {
    double scale;
    bool causal; // anchored at the top left
} Attention;

Tensor *math_softmax(Eval *e, Tensor *x, Softmax spec);
// On [..., tokens, features]. `mask` is NULL, or boolean (true attends), or added to the scores.
Tensor *math_attention(Eval *e, Tensor *query, Tensor *key, Tensor *value, Tensor *mask,
                       Attention spec);

// norms.c
typedef struct Norm {
    Axes axes;
    double epsilon;
    bool stores_normalised; // the kernel may round before the gain, and again before the bias
} Norm;

typedef struct Moments {
    Tensor *mean;
    Tensor *variance;
} Moments;

Moments math_moments(Eval *e, Tensor *x, Axes axes);
Tensor *math_inverse_deviation(Eval *e, Moments moments, double epsilon);
// `gain` and `bias` may be NULL, and broadcast to `x`, as the moments do.
Tensor *math_normalise(Eval *e, Tensor *x, Moments moments, Tensor *gain, Tensor *bias, Norm spec);
// A vector with an entry for each channel, shaped to broadcast to [batch, channels, ...]. NULL
// gives NULL.
Tensor *math_per_channel(Eval *e, Tensor *vector, const Tensor *like);

// windows.c. On [batch, channels, spatial...].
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

// resize.c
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
