// Gate functions.
#pragma once

#include "runtime/tensor/tensor.h"

#define SELU_ALPHA 1.6732632423543772
#define SELU_SCALE 1.0507009873554805

// The activations that multiply x by a gate, and are taken for one another.
typedef enum Gate {
    GATE_GELU,
    GATE_GELU_BY_TANH,
    GATE_GELU_BY_SIGMOID,
    GATE_SILU,
    GATE_RELU,
    GATE_HARD_SWISH,
    GATE_MISH,
    GATE_COUNT
} Gate;

#define GELU_SIGMOID_SLOPE 1.702

Tensor *math_gate(Eval *e, Gate which, Tensor *x);
// A bound may be NULL. Where they cross, `highest` wins.
Tensor *math_clip(Eval *e, Tensor *x, Tensor *lowest, Tensor *highest);
Tensor *math_relu(Eval *e, Tensor *x);
Tensor *math_leaky_relu(Eval *e, Tensor *x, double slope);
Tensor *math_prelu(Eval *e, Tensor *x, Tensor *slope);
Tensor *math_elu(Eval *e, Tensor *x, double alpha, double scale, double input_scale);
Tensor *math_celu(Eval *e, Tensor *x, double alpha);
Tensor *math_silu(Eval *e, Tensor *x);
// x·sigmoid(alpha·x)
Tensor *math_swish(Eval *e, Tensor *x, double alpha);
Tensor *math_gelu(Eval *e, Tensor *x, bool by_tanh);
Tensor *math_softsign(Eval *e, Tensor *x);
Tensor *math_log_sigmoid(Eval *e, Tensor *x);
Tensor *math_mish(Eval *e, Tensor *x);
// alpha·x + beta, kept between 0 and 1.
Tensor *math_hard_sigmoid(Eval *e, Tensor *x, double alpha, double beta);
Tensor *math_hard_swish(Eval *e, Tensor *x);
// These two make NaN zero. What is further than `limit` from zero moves `bias` towards it.
Tensor *math_thresholded_relu(Eval *e, Tensor *x, double alpha);
Tensor *math_shrink(Eval *e, Tensor *x, Tensor *limit, Tensor *bias);
