// Matrix products.
#pragma once

#include "runtime/tensor/tensor.h"

// With NumPy's rules for vectors and batches.
Tensor *math_matmul(Eval *e, Tensor *a, Tensor *b);
// Marks `bias` as one, so that a cause can be sought in it.
Tensor *math_bias(Eval *e, Tensor *bias);
// alpha·a·b + beta·bias. `bias` may be NULL.
Tensor *math_gemm(Eval *e, Tensor *a, Tensor *b, Tensor *bias, double alpha, double beta);
// How many of `rows` to compute at once, so that `cost` elements for each stay a modest size.
Dim math_block_rows(const Eval *e, Dim rows, Dim cost);
