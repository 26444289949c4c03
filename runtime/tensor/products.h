// Products of many factors.
#pragma once

#include "runtime/tensor/tensor.h"

// Reduced axes stay, with size 1.
Tensor *t_product(Eval *e, Tensor *x, Axes axes);
// Along the last axis.
Tensor *t_running_product(Eval *e, Tensor *x);
