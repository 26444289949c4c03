// ATen: algebra.
#include "runtime/ops/aten/aten.h"

const Operator ATEN_ALGEBRA[] = {
    {0},
};
