// ONNX: recurrent.
#include "runtime/ops/call.h"
#include "runtime/ops/math/math.h"

const Operator ONNX_RECURRENT[] = {
    {0},
};
