// What the ATen adapters share: PyTorch's rules for dtypes and axes.
#pragma once

#include "runtime/ops/call.h"
#include "runtime/ops/math/math.h"

// The dtype that PyTorch computes these operands in.
DType aten_promote(Tensor *const *operands, int count);
// Casts both to that.
void aten_unify(Eval *e, Tensor **a, Tensor **b);
// Likewise all of them, in place.
Tensors aten_unified(Eval *e, Tensors operands);
// An integer becomes PyTorch's default float.
Tensor *aten_as_float(Eval *e, Tensor *x);
// Converts even a plain number to `dtype`, as it is when it is stored or compared.
Tensor *aten_stored_as(Eval *e, Tensor *x, DType dtype);

// A factor of a product that is summed in `dtype`, which is wider. It is too narrow for TF32 to
// round, so this takes TF32 out of the rest of the node's rules.
Tensor *aten_widened_factor(Eval *e, Tensor *x, DType dtype);

// PyTorch lets axis 0 and -1 of a scalar be named, as if it had one element.
Tensor *aten_at_least_1d(Eval *e, Tensor *x);
int aten_axis(Call *c, const char *name, const Tensor *x);
// The digit in the operator's name, as in max_pool2d; 0 if it has none.
int aten_named_rank(const Call *c);
