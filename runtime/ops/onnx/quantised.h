// What ONNX's quantised operators share with those of com.microsoft.
#pragma once

#include "runtime/ops/call.h"
#include "runtime/ops/math/quantised.h"

// An operand `name` has its grid in the arguments name_scale and name_zero_point. Each is one
// number, or a vector along `axis` of `like`; or it broadcasts as it is.
Grid onnx_grid(Call *c, const char *name, const Tensor *like, int64_t axis);
Quantised onnx_quantised(Call *c, const char *name, int64_t axis);

Tensor *onnx_quantize_linear(Eval *e, Call *c);
Tensor *onnx_dequantize_linear(Eval *e, Call *c);
