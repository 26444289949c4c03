// ATen: complex.
#include "runtime/ops/aten/aten.h"

const Operator ATEN_COMPLEX[] = {
    {0},
};
