// ATen: norms.
#include "runtime/ops/aten/aten.h"

const Operator ATEN_NORMS[] = {
    {0},
};
