// ONNX: signal.
#include "runtime/ops/call.h"
#include "runtime/ops/math/math.h"

const Operator ONNX_SIGNAL[] = {
    {0},
};
