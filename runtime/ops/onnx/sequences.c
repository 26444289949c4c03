// ONNX: sequences.
#include "runtime/ops/call.h"
#include "runtime/ops/math/math.h"

const Operator ONNX_SEQUENCES[] = {
    {0},
};
