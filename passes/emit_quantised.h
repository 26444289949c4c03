// The rounding of runtime/quant as nodes, for a value whose scales are known only when it is run.
//
// It is plain f32 arithmetic. That needs no recent opset and no runtime with 4-bit types, and no
// optimiser removes it, as one does a pair of casts.
#pragma once

#include "passes/emit.h"
#include "runtime/quant/format.h"

// Why `x` cannot be rounded with blocks along `axis`, or NULL if it can.
const char *quantised_obstacle(const Rewriter *rw, const Value *x, const QuantFormat *format,
                               int axis);
Value *emit_quantised(Rewriter *rw, Value *x, const QuantFormat *format, int axis);
