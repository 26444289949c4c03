// ONNX: losses.
#include "runtime/ops/call.h"
#include "runtime/ops/math/math.h"

const Operator ONNX_LOSSES[] = {
    {0},
};
