// ONNX: creation.
#include "runtime/ops/call.h"
#include "runtime/ops/math/math.h"

const Operator ONNX_CREATION[] = {
    {0},
};
