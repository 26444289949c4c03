// ONNX's Gemm, for the operators that fuse it with more.
#pragma once

#include "runtime/ops/call.h"

Tensor *onnx_gemm(Eval *e, Call *c);
