// Small integer tensors that hold symbolic sizes, which only MODE_SHAPES has. The record can move
// symbols but not compute with them, so this works element by element on the host.
#pragma once

#include "runtime/tensor/tensor.h"

typedef Dim (*DimFunction)(Symbols *, Dim, Dim);

static inline bool t_is_symbolic(const Tensor *x)
{
    return !t_is_float(x) && x->value->array.symbolic;
}

Tensor *symbolic_map(Eval *e, DimFunction function, Tensor *a, Tensor *b, DType dtype);

// 1 or 0 where that holds whatever the sizes are, and otherwise DIM_UNKNOWN.
Dim symbolic_less(Symbols *symbols, Dim a, Dim b);
Dim symbolic_less_equal(Symbols *symbols, Dim a, Dim b);
Dim symbolic_equal(Symbols *symbols, Dim a, Dim b);

Dim symbolic_max(Symbols *symbols, Dim a, Dim b);
Dim symbolic_min(Symbols *symbols, Dim a, Dim b);
// These have the sign of `a`, and of `b`.
Dim symbolic_remainder(Symbols *symbols, Dim a, Dim b);
Dim symbolic_modulo(Symbols *symbols, Dim a, Dim b);
