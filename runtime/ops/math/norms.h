// Normalisation.
#pragma once

#include "runtime/tensor/tensor.h"

typedef struct Norm {
    Axes axes;
    double epsilon;
    bool stores_normalised; // the kernel may round before the gain, and again before the bias
} Norm;

typedef struct Moments {
    Tensor *mean; // NULL for a norm that does not centre
    Tensor *variance;
} Moments;

// x / (bias + alpha·m)^beta, where m is the mean square of `size` neighbouring channels.
typedef struct LocalResponse {
    Dim size;
    double alpha, beta, bias;
} LocalResponse;

Moments math_moments(Eval *e, Tensor *x, Axes axes);
// Of a variance that is taken as E[x²] - E[x]².
Expr *math_one_pass_noise(Eval *e, const Tensor *x, Axes axes);
// Those of an RMS norm.
Moments math_moments_about_zero(Eval *e, Tensor *x, Axes axes);
Tensor *math_inverse_deviation(Eval *e, Moments moments, double epsilon);
// `gain` and `bias` may be NULL, and broadcast to `x`, as the moments do.
Tensor *math_normalise(Eval *e, Tensor *x, Moments moments, Tensor *gain, Tensor *bias, Norm spec);
// A vector with an entry for each channel, shaped to broadcast to [batch, channels, ...]. NULL
// gives NULL.
Tensor *math_per_channel(Eval *e, Tensor *vector, const Tensor *like);
// Normalises [batch, channels, ...] within each group of channels, whatever the axes of `spec`.
// `gain` and `bias` may be NULL, and have an entry for each channel. Gives the moments too, as
// [batch, groups].
Tensor *math_group_norm(Eval *e, Tensor *x, Dim groups, Tensor *gain, Tensor *bias, Norm spec,
                        Moments *moments);
// (x - mean) / (deviation + epsilon)
Tensor *math_standardise(Eval *e, Tensor *x, Norm spec);
// The sum of the magnitudes for a `power` of 1, and the Euclidean length for 2.
Tensor *math_length(Eval *e, Tensor *x, Axes axes, int power);
// Divides by that. A vector of zeros stays as it is.
Tensor *math_unit_length(Eval *e, Tensor *x, Axes axes, int power);
Tensor *math_local_response_norm(Eval *e, Tensor *x, LocalResponse spec);
// A statistic of `dtype`, which a kernel may have passed through the dtype `stored` on the way.
Tensor *math_statistic(Eval *e, Tensor *value, DType stored, DType dtype);
