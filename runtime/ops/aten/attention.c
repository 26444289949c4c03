// ATen: attention.
#include "runtime/ops/aten/aten.h"

const Operator ATEN_ATTENTION[] = {
    {0},
};
