// ATen: indexing.
#include "runtime/ops/aten/aten.h"

const Operator ATEN_INDEXING[] = {
    {0},
};
