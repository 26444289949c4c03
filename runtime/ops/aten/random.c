// ATen: random.
#include "runtime/ops/aten/aten.h"

const Operator ATEN_RANDOM[] = {
    {0},
};
