// How the idioms are spelled out, for the passes that fuse them and for the recogniser.
#pragma once

#include "passes/match.h"

// A norm without its gain and bias. It names `source`, `x` (which is that, cast), `spread`,
// `epsilon`, and a layer norm's `centre`.
#define WIDE "x=cast?(source)"
#define MEAN_SQUARE(of) "mean(pow(" of ", 2) | mul(" of ", " of "))"
#define PADDED(spread) "add(spread=(" spread "), #epsilon)"
#define DIVIDED(top, padded)                                                                     \
    "div(" top ", sqrt(" padded ")) | mul(" top ", rsqrt(" padded ") | pow(" padded ", -0.5) | " \
    "reciprocal(sqrt(" padded ")) | div(1, sqrt(" padded ")))"
#define LAYER_NORM                             \
    DIVIDED("d=sub(" WIDE ", centre=mean(x))", \
            PADDED(MEAN_SQUARE("(d | sub(x, centre))") " | var(x)"))
#define RMS_NORM DIVIDED(WIDE, PADDED(MEAN_SQUARE("x")))

// How many of the last axes it is over. 0 if it is over others, or its variance is unbiased.
int matched_norm_axes(const Match *m);

// The parts of attention. `mask` is added, and `hidden` is true where a key is not seen.
#define PRODUCTS "matmul(mul(q, #q_scale) | q, mul(kt, #k_scale) | kt)"
#define SCALED(products) "mul(" products ", #scale) | div(" products ", #divisor) | " products
#define MASKED(scores, lowest)                                            \
    "add(" scores ", mask) | masked_fill(" scores ", hidden, " lowest ")" \
    " | where(hidden, " lowest ", " scores ")"
#define GUARDED(weights) "guard=where(isnan(p=" weights "), 0, p)"

double matched_attention_scale(const Match *m);
bool is_over_last_axis(const Rewriter *rw, const Value *softmax);

// The GELU of `x`. It names `by_tanh` if it is that approximation.
#define GELU_ERF "erf(div(x, 1.4142135623730951) | mul(x, 0.7071067811865476))"
#define GELU_TANH                                                                      \
    "tanh(mul(0.7978845608028654, add(x, mul(0.044715, pow(x, 3) | mul(x, mul(x, x)))" \
    "                                  | mul(x, mul(x, mul(x, 0.044715)))))"           \
    "   | mul(mul(x, 0.7978845608028654),"                                             \
    "         add(1, mul(x, mul(x, 0.044715)) | mul(0.044715, mul(x, x)))))"
#define GELU_GATE "add(1, " GELU_ERF " | by_tanh=" GELU_TANH ")"
#define GELU                                                     \
    "mul(mul(x, 0.5) | div(x, 2), " GELU_GATE ")"                \
    " | mul(x, mul(0.5, " GELU_GATE ") | div(" GELU_GATE ", 2))" \
    " | mul(0.5, mul(x, " GELU_GATE ")) | div(mul(x, " GELU_GATE "), 2)"
