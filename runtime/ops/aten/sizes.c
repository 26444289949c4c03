// ATen: sizes.
#include "runtime/ops/aten/aten.h"

const Operator ATEN_SIZES[] = {
    {0},
};
