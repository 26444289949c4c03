// The long sums that are a node's whole work, which a kernel may share out between its threads or
// an engine between its ranks. Those inside a norm or an attention are t_sum and t_matmul.
#pragma once

#include "runtime/tensor/tensor.h"

// Reduced axes stay, with size 1.
Tensor *math_sum(Eval *e, Tensor *x, Axes axes);
Tensor *math_mean(Eval *e, Tensor *x, Axes axes);
// Both have two axes or more.
Tensor *math_sum_of_products(Eval *e, Tensor *left, Tensor *right);
// A bias. A kernel may start a sum of `terms` from it.
Tensor *math_start_of_sum(Eval *e, Tensor *bias, Dim terms);

// Cuts a step of LOWERING_SUM short. False if that would leave nothing.
bool math_drop_last_terms(Eval *e, LoweringCall *invoked, Dim count);
