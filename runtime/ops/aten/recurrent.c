// ATen: recurrent.
#include "runtime/ops/aten/aten.h"

const Operator ATEN_RECURRENT[] = {
    {0},
};
