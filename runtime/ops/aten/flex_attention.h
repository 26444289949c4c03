// The adapter of higher_order.flex_attention.
#pragma once

#include "runtime/ops/call.h"

Tensor *aten_flex_attention(Eval *e, Call *c);
// Its kernel leaves the statistics that it was not asked for unwritten.
unsigned aten_flex_attention_unspecified(const Call *c);
