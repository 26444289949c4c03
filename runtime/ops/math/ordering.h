// Ranking elements. NaN is the greatest.
#pragma once

#include "runtime/tensor/tensor.h"

typedef struct ArgExtreme {
    Axes axes;
    bool least; // NaN still wins
    bool last_of_equals;
} ArgExtreme;

// What an operator promises of the order of its results.
typedef enum Promise {
    PROMISE_STABLE, // equal elements keep their order
    PROMISE_SORTED, // equal elements come in any order
    PROMISE_NONE
} Promise;

typedef struct Ranking {
    int64_t axis;
    Dim count; // how many are kept
    bool descending;
    Promise promise;
} Ranking;

typedef struct Ranked {
    Tensor *values;
    Tensor *places;
} Ranked;

// `x` as a comparison of its own elements sees it.
Tensor *math_as_compared(Eval *e, Tensor *x);
// The row-major place within the axes, which stay with size 1.
Tensor *math_place_of_extreme(Eval *e, Tensor *x, ArgExtreme spec);
// 1 at the first of the greatest, and 0 elsewhere.
Tensor *math_hardmax(Eval *e, Tensor *x, Axes axes);
Ranked math_rank(Eval *e, Tensor *x, Ranking spec);
