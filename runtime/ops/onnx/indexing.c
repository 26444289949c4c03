// ONNX: indexing.
#include "runtime/ops/call.h"
#include "runtime/ops/math/math.h"

const Operator ONNX_INDEXING[] = {
    {0},
};
