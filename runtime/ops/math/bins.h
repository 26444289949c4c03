// Finding the bin that a value falls in, and counting what falls in each.
#pragma once

#include "runtime/tensor/tensor.h"

// An integer that a kernel may find anywhere from `lowest` to `highest`. All three are floats.
// Where `doubt` is not finite, it cannot be judged.
Tensor *math_whole_between(Eval *e, Expr *lowest, Expr *exact, Expr *highest, Expr *doubt,
                           DType dtype);
// How many `edges` lie below each value, or with `past_equals` not above it. They ascend along
// their last axis. Unless that is their only one, the values have their other axes too.
Tensor *math_search_sorted(Eval *e, Tensor *edges, Tensor *values, bool past_equals);
// Equal bins from `lowest` to `highest`, both included. If those are equal, `x` gives the range.
Tensor *math_histogram(Eval *e, Tensor *x, Dim bins, double lowest, double highest);
// A bin for each whole number up to the greatest of `x`, and no fewer than `least_bins`.
Tensor *math_bincount(Eval *e, Tensor *x, Tensor *weights, Dim least_bins);
