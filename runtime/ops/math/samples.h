// Reading a tensor between its elements, at coordinates that kernels round.
#pragma once

#include "runtime/ops/math/filters.h"

// The bounds are of what a kernel may work out in its place. They matter only to a budget.
typedef struct Coordinate {
    Expr *value, *lowest, *highest;
} Coordinate;

// `noise` may be NULL.
Coordinate math_coordinate(Eval *e, Expr *value, Expr *noise);
// The last `rank` axes of `x` become one, of samples. Each of `at` is [..., samples], and its other
// axes broadcast to those of `x`.
Tensor *math_sample(Eval *e, Tensor *x, const Coordinate *at, int rank, Filter filter);
// The first of `options`, each element of which may as well be another's.
Tensor *math_any_of(Eval *e, Tensor *const *options, int count);
