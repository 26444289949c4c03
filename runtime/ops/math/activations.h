// Activation functions.
#pragma once

#include "runtime/tensor/tensor.h"

// A bound may be NULL. Where they cross, `highest` wins.
Tensor *math_clip(Eval *e, Tensor *x, Tensor *lowest, Tensor *highest);
Tensor *math_relu(Eval *e, Tensor *x);
Tensor *math_leaky_relu(Eval *e, Tensor *x, double slope);
Tensor *math_elu(Eval *e, Tensor *x, double alpha, double scale, double input_scale);
Tensor *math_silu(Eval *e, Tensor *x);
Tensor *math_gelu(Eval *e, Tensor *x, bool by_tanh);
