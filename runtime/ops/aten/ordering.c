// ATen: ordering.
#include "runtime/ops/aten/aten.h"

const Operator ATEN_ORDERING[] = {
    {0},
};
