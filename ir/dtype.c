// The names and packed sizes of the dtypes, from the one table in dtype.h.
#include "ir/dtype.h"

#include "ir/base/text.h"

#define X(id, name, ...) [DTYPE_##id] = (name),
static const char *const NAMES[DTYPE_COUNT] = {DTYPES(X)};
#undef X

const char *dtype_name(DType dtype)
{
    return NAMES[dtype];
}

DType dtype_named(const char *name)
{
    for (DType dtype = 0; dtype < DTYPE_COUNT; dtype++)
        if (same(NAMES[dtype], name))
            return dtype;
    return DTYPE_UNKNOWN;
}

int64_t dtype_size(DType dtype, int64_t count)
{
    return (count * dtype_traits(dtype).bits + 7) / 8;
}
