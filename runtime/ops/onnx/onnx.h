// What ONNX's adapters share with those of com.microsoft, which fuse and quantise them.
#pragma once

#include "runtime/ops/call.h"
#include "runtime/ops/math/math.h"
#include "runtime/ops/math/quantised.h"

Tensor *onnx_gemm(Eval *e, Call *c);
// Those of a softmax. Before opset 13 a row is all the axes from the given one on.
Axes onnx_row_axes(Eval *e, const Tensor *x, Dim axis, int64_t opset);

// In these two, `x` is [batch, channels, spatial...].
// From auto_pad, dilations, group, kernel_shape, pads, strides and the shape of the weight.
Windows onnx_conv_windows(Call *c, const Tensor *x, const Tensor *weight);
// From auto_pad, ceil_mode, count_include_pad, dilations, kernel_shape, pads and strides.
Windows onnx_pool_windows(Call *c, const Tensor *x);

// An operand `name` has its grid in the arguments name_scale and name_zero_point. Each is one
// number, or a vector along `axis` of `like`; or it broadcasts as it is.
Grid onnx_grid(Call *c, const char *name, const Tensor *like, int64_t axis);
Quantised onnx_quantised(Call *c, const char *name, int64_t axis);

Tensor *onnx_quantize_linear(Eval *e, Call *c);
Tensor *onnx_dequantize_linear(Eval *e, Call *c);
