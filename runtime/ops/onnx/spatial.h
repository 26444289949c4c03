// The window attributes that ONNX's convolutions and pools share, with their fused and quantised
// forms. `x` is [batch, channels, spatial...].
#pragma once

#include "runtime/ops/call.h"
#include "runtime/ops/math/windows.h"

#define ONNX_CONV_ATTRIBUTES "auto_pad dilations group kernel_shape pads strides"

// From ONNX_CONV_ATTRIBUTES and the shape of the weight.
Windows onnx_conv_windows(Call *c, const Tensor *x, const Tensor *weight);
// From auto_pad, ceil_mode, count_include_pad, dilations, kernel_shape, pads and strides.
Windows onnx_pool_windows(Call *c, const Tensor *x);
