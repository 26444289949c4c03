// The orders in which a kernel may rank elements that are equal, or within their noise of each
// other.
#pragma once

#include "runtime/ops/math/ordering.h"

// Each row of `keys` is ranked. NaN is the greatest.
typedef struct Contest {
    Tensor *keys;
    Expr
        *labels; // what stands for each in the answer, if not its place. A negative one is no entry
    bool descending;
    Promise promise;
    int axis; // of the node's result, if that is the answer with this axis and the last exchanged
} Contest;

// `own` has the labels of the leading ranks in one allowed order. Gives the chooser's, if there is
// one.
Tensor *math_contest(Eval *e, Tensor *own, Contest contest);
