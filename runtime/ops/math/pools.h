// Pooling. On [batch, channels, spatial...].
#pragma once

#include "runtime/ops/math/windows.h"

typedef struct Maxima {
    Tensor *values;
    // The element of `positions` that lies where the first maximum of each window does. A pool that
    // is given NULL for those need not find these.
    Tensor *places;
} Maxima;

Maxima math_max_pool(Eval *e, Tensor *x, Tensor *positions, Windows spec);
Tensor *math_average_pool(Eval *e, Tensor *x, Windows spec);
// The p-norm over `axes`, which stay with size 1; or over each window.
Tensor *math_lp_over(Eval *e, Tensor *x, Axes axes, double p);
Tensor *math_lp_pool(Eval *e, Tensor *x, double p, Windows spec);
// Zeros of `shape`, but for the elements of `x` at these row-major `positions`. Those count within
// the axes from `first`.
Tensor *math_unpool(Eval *e, Tensor *x, Tensor *positions, const Shape *shape, int first);

// In these the last axes become `sizes` long, and the windows stretch to cover them.
Tensor *math_adaptive_average_pool(Eval *e, Tensor *x, Ints sizes);
Maxima math_adaptive_max_pool(Eval *e, Tensor *x, Tensor *positions, Ints sizes);
