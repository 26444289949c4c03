// ATen: losses.
#include "runtime/ops/aten/aten.h"

const Operator ATEN_LOSSES[] = {
    {0},
};
