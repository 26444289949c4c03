// com.microsoft: fused.
#include "runtime/ops/call.h"
#include "runtime/ops/math/math.h"

const Operator MICROSOFT_FUSED[] = {
    {0},
};
