// What a sum's noise gains where its terms have a pattern, as pictures and trained weights do.
// Each gives NULL where it adds nothing.
#pragma once

#include "runtime/tensor/tensor.h"

// Of TERM_ANY_ORDER, for a sum over `axes` and for a matrix product that accumulate in `format`.
Expr *any_order_noise_of_sum(Eval *e, const Tensor *x, Axes axes, Format format);
Expr *any_order_noise_of_product(Eval *e, const Tensor *a, const Tensor *b, Format format);
// Of equal elements in a column of `b`, which the product of a·b rounds alike.
Expr *flat_column_noise(Eval *e, const Tensor *a, const Tensor *b);
