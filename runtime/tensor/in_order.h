// Totals as a weak kernel makes them: block by block, in a variable of the stored 16-bit dtype.
//
// Such a total stalls once what is added is under half of its last place. That error is all one
// way, so no noise describes it, and it is reproduced instead. Each function returns the exact
// totals that it is given, unless the rules have a `narrow_block`.
#pragma once

#include "runtime/tensor/tensor.h"

// `combine` is FN_ADD or FN_MUL.
Expr *in_order_total(Eval *e, Expr *total, const Tensor *x, Axes axes, Function combine);
// Along the last axis.
Expr *in_order_running_totals(Eval *e, Expr *totals, const Tensor *x, Function combine);
Expr *in_order_scatter(Eval *e, Expr *totals, const Tensor *x, Expr *indices, Expr *updates,
                       int axis, Function combine);
Expr *in_order_matmul(Eval *e, Expr *product, const Tensor *a, const Tensor *b);
