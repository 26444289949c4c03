// Elements and nothing else: little-endian, and row-major.
#include "ir/tensorio/format.h"

// The file's size settles one open size. Without any shape, the elements are in a row.
static void fill_shape(Shape *shape, int64_t count, Error *error)
{
    if (shape->rank == RANK_UNKNOWN)
        *shape = (Shape){1, {count}};
    for (int axis = 0; axis < shape->rank; axis++) {
        if (dim_is_known(shape->dims[axis]))
            continue;
        shape->dims[axis] = 1;
        if (!shape_is_static(shape))
            error_set(error,
                      "raw elements have no shape, and the model leaves it open; pass --shape");
        else if (shape_validate(shape, error) && shape_count(shape))
            shape->dims[axis] = count / shape_count(shape);
    }
}

static bool read_file(TensorReader *r, Bytes bytes)
{
    const char *name = reader_default_name(r);
    Type type = reader_hint(r, name);
    int bits = dtype_traits(type.dtype).bits;
    if (!bits)
        return FAIL(
            r->error,
            "raw elements have no dtype; pass --dtype, and --shape if they are not in a row");
    if (!bytes.size && !shape_is_static(&type.shape))
        return FAIL(r->error, "the file is empty");
    fill_shape(&type.shape, (int64_t)bytes.size * 8 / bits, r->error);
    Data *data = data_from_bytes(r->arena, type.dtype, &type.shape, bytes, r->error);
    return data && reader_add(r, name, data);
}

const TensorFormat RAW_FORMAT = {"bin raw", NULL, read_file};
