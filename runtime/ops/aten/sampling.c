// ATen: sampling.
#include "runtime/ops/aten/aten.h"

const Operator ATEN_SAMPLING[] = {
    {0},
};
