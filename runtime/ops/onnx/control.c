// ONNX: control.
#include "runtime/ops/call.h"
#include "runtime/ops/math/math.h"

const Operator ONNX_CONTROL[] = {
    {0},
};
