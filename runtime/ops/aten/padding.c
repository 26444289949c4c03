// ATen: padding.
#include "runtime/ops/aten/aten.h"

const Operator ATEN_PADDING[] = {
    {0},
};
