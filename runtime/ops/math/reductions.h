// Reductions beyond the sum and the mean. Reduced axes stay, with size 1.
#pragma once

#include "runtime/tensor/tensor.h"

typedef struct Running {
    Function combine; // FN_ADD or FN_MUL
    int64_t axis;
    bool exclusive, reverse;
} Running;

// What orders the other way round. Its own inverse.
Tensor *math_opposite(Eval *e, Tensor *x);
// Of no elements these give the lowest and the highest value of the dtype.
Tensor *math_greatest(Eval *e, Tensor *x, Axes axes);
Tensor *math_least(Eval *e, Tensor *x, Axes axes);

// These take any dtype, and what is not zero as true.
Tensor *math_any(Eval *e, Tensor *x, Axes axes);
Tensor *math_all(Eval *e, Tensor *x, Axes axes);
Tensor *math_count_nonzero(Eval *e, Tensor *x, Axes axes);

Tensor *math_sum_of_squares(Eval *e, Tensor *x, Axes axes, bool stores_squares);
// (Σ|x|^order)^(1/order), and its limits at the infinities. Order 0 counts what is not zero.
Tensor *math_vector_norm(Eval *e, Tensor *x, Axes axes, double order);
// The sum of squared deviations, over their number less `correction`.
Tensor *math_variance(Eval *e, Tensor *x, Axes axes, double correction);
Tensor *math_log_sum_exp(Eval *e, Tensor *x, Axes axes);
// These two have the shape of `x`.
Tensor *math_log_softmax(Eval *e, Tensor *x, Axes axes);
Tensor *math_running_total(Eval *e, Tensor *x, Running spec);
