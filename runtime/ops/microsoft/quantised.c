// com.microsoft: quantised.
#include "runtime/ops/call.h"
#include "runtime/ops/math/math.h"

const Operator MICROSOFT_QUANTISED[] = {
    {0},
};
