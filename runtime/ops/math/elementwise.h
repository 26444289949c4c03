// Elementwise functions that are short formulas over the primitives.
#pragma once

#include "runtime/tensor/tensor.h"

Tensor *math_not_equal(Eval *e, Tensor *a, Tensor *b);
Tensor *math_greater(Eval *e, Tensor *a, Tensor *b);
Tensor *math_greater_equal(Eval *e, Tensor *a, Tensor *b);

// 0 for NaN.
Tensor *math_sign(Eval *e, Tensor *x);
Tensor *math_copy_sign(Eval *e, Tensor *magnitude, Tensor *sign);
Tensor *math_is_finite(Eval *e, Tensor *x);
Tensor *math_is_infinite(Eval *e, Tensor *x, bool negative, bool positive);
// `result`, but NaN where `x` is.
Tensor *math_keep_nan(Eval *e, Tensor *x, Tensor *result);
// Whether |a - b| <= absolute + relative·|b|. An infinity is close only to itself.
Tensor *math_is_close(Eval *e, Tensor *a, Tensor *b, double relative, double absolute);
// These two give NaN only where both operands are.
Tensor *math_fmax(Eval *e, Tensor *a, Tensor *b);
Tensor *math_fmin(Eval *e, Tensor *a, Tensor *b);

// The quotient as a whole number, rounded towards zero or down.
Tensor *math_trunc_div(Eval *e, Tensor *a, Tensor *b);
Tensor *math_floor_div(Eval *e, Tensor *a, Tensor *b);
Tensor *math_lerp(Eval *e, Tensor *from, Tensor *to, Tensor *weight);

Tensor *math_acosh(Eval *e, Tensor *x);
Tensor *math_logit(Eval *e, Tensor *p);
Tensor *math_log_add_exp(Eval *e, Tensor *a, Tensor *b);
// x·log(y), but 0 where x is and y is not NaN.
Tensor *math_x_log_y(Eval *e, Tensor *x, Tensor *y);
