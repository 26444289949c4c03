// How fast kernels add up a long sum, where that errs more than adding its terms in f32 does.
//
// Each function takes a total that has its tight budget, and adds the further terms that the rules
// have. `right` is NULL for a plain sum over the last axis of `left`.
#pragma once

#include "runtime/tensor/tensor.h"

Tensor *t_as_split(Eval *e, Tensor *total, const Tensor *left, const Tensor *right);
// A bias, which one part of a split sum may take in before it is rounded.
Tensor *t_as_start_of_split(Eval *e, Tensor *bias, Dim terms);
Tensor *t_as_added_in_fp8_cores(Eval *e, Tensor *total, const Tensor *left, const Tensor *right);
