// ONNX: norms.
#include "runtime/ops/call.h"
#include "runtime/ops/math/math.h"

const Operator ONNX_NORMS[] = {
    {0},
};
