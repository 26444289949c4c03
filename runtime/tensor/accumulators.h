// How fast kernels add up a long sum, where that errs more than adding its terms in f32 does.
//
// Each function takes a total that has its tight budget, and adds the further terms that the rules
// have. Without those it builds nothing.
#pragma once

#include "runtime/tensor/tensor.h"

// `total` is the sum of `x` over `axes`.
Tensor *t_as_fast_sum(Eval *e, Tensor *total, const Tensor *x, Axes axes);
// `total` is the matrix product of the two.
Tensor *t_as_fast_product(Eval *e, Tensor *total, const Tensor *left, const Tensor *right);
// A bias, which one part of a split sum may take in before it is rounded.
Tensor *t_as_start_of_split(Eval *e, Tensor *bias, Dim terms);
