// Softmax and attention.
#pragma once

#include "runtime/tensor/tensor.h"

typedef struct Softmax {
    Axes axes;
    bool zero_masked_rows; // a row of only minus infinity gives zeros, and not NaN
} Softmax;

typedef struct Attention {
    double scale;
    bool causal; // anchored at the top left
} Attention;

Tensor *math_softmax(Eval *e, Tensor *x, Softmax spec);
// On [..., tokens, features]. `mask` is NULL, or boolean (true attends), or added to the scores.
Tensor *math_attention(Eval *e, Tensor *query, Tensor *key, Tensor *value, Tensor *mask,
                       Attention spec);
