// com.microsoft: attention.
#include "runtime/ops/call.h"
#include "runtime/ops/math/math.h"

const Operator MICROSOFT_ATTENTION[] = {
    {0},
};
