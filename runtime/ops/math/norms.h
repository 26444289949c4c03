// Normalisation.
#pragma once

#include "runtime/tensor/tensor.h"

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
