// ATen: activations.
#include "runtime/ops/aten/aten.h"

const Operator ATEN_ACTIVATIONS[] = {
    {0},
};
