// Softmax and attention.
#pragma once

#include "runtime/tensor/tensor.h"

typedef struct Softmax {
    Axes axes;
    bool zero_masked_rows; // a row of only minus infinity gives zeros, and not NaN
} Softmax;

// The operands of attention. The first three are [..., heads, tokens, features], and each of the
// others may be NULL.
typedef struct Heads {
    Tensor *query, *key, *value;
    // These broadcast to the scores.
    Tensor *mask;        // boolean, where true attends; or added
    Tensor *key_count;   // the keys from this one on are padding
    Tensor *first_query; // its place among the keys, if that is not 0
    Tensor *sink;        // the score of one more key, whose value is zero
} Heads;

typedef struct Attention {
    double scale;
    bool causal;
    Dim window;            // a causal query sees only this many keys, if it is not 0
    double cap;            // scores pass through cap·tanh(score / cap), if it is above 0
    bool caps_mask;        // after they are masked, and not before
    bool finite_mask;      // a hidden key gets the lowest finite score, not minus infinity
    bool zero_masked_rows; // as a softmax's
    double empty_total;    // the log total of a query that sees no key
    DType stored_as;       // the scores and the softmax may be rounded to this, if it is set
    // What the scaled products become before they are masked, if it is set.
    Tensor *(*modify)(Eval *e, void *modifier, Tensor *scores);
    void *modifier;
} Attention;

// How far to go.
typedef enum AttentionStage {
    ATTENTION_PRODUCTS,
    ATTENTION_MASKED,
    ATTENTION_LOGITS, // masked and capped
    ATTENTION_WEIGHTS,
    ATTENTION_LOG_TOTALS, // the logarithm of each softmax's denominator
    ATTENTION_OUTPUT
} AttentionStage;

Tensor *math_softmax(Eval *e, Tensor *x, Softmax spec);
// How the softmax `p` of `x` moves when its denominator errs by one standard deviation. NULL if
// `x` has no noise.
Expr *math_softmax_sway(Eval *e, const Tensor *p, const Tensor *x, Axes axes);
Tensor *math_attention(Eval *e, Heads heads, Attention spec, AttentionStage stage);
// 1/√features
double math_usual_scale(Eval *e, const Tensor *query);
