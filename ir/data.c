// Making, copying, comparing and printing stored tensors. One that is read from a file is a view of
// its bytes, and is made only once their number agrees with its shape. Elements are copied only
// where a caller needs them packed or in another dtype.
#include "ir/data.h"

#include <inttypes.h>
#include <stdlib.h>

static Data *data_viewing(Arena *arena, DType dtype, const Shape *shape, const void *base)
{
    Data *data = NEW(arena, Data);
    data->view = view_packed(base, dtype, shape);
    return data;
}

Data *data_from_bytes(Arena *arena, DType dtype, const Shape *shape, Bytes bytes, Error *error)
{
    if (!shape_is_static(shape))
        error_set(error, "a stored tensor has a size that is not a number");
    if (error->failed || !shape_validate(shape, error))
        return NULL;
    int64_t needed = dtype_size(dtype, shape_count(shape));
    if ((uint64_t)needed == bytes.size)
        return data_viewing(arena, dtype, shape, bytes.size ? (const void *)bytes.start : "");
    error_set(error, "its size disagrees with its shape: %s%s needs %" PRId64 " bytes, and has %zu",
              dtype_name(dtype), shape_text(arena, NULL, shape), needed, bytes.size);
    return NULL;
}

bool view_fits_in(const View *view, size_t size)
{
    if (!shape_is_static(&view->shape) || view->offset < 0 || view->offset > MAX_ELEMENTS)
        return false;
    double count = (double)view->offset + 1; // exact as far as any file reaches
    for (int axis = 0; axis < view->shape.rank; axis++) {
        bool is_sound = view->strides[axis] >= 0 && view->strides[axis] <= MAX_ELEMENTS;
        count += is_sound ? (double)(view->shape.dims[axis] - 1) * (double)view->strides[axis]
                          : INFINITY;
    }
    return !shape_count(&view->shape) ||
           count * (double)MAX(dtype_size(view->dtype, 1), 1) <= (double)size;
}

Data *data_new(Arena *arena, DType dtype, const Shape *shape, void **elements)
{
    *elements = arena_alloc(arena, (size_t)dtype_size(dtype, shape_count(shape)), 1);
    return data_viewing(arena, dtype, shape, *elements);
}

Data *data_absent(Arena *arena, DType dtype, const Shape *shape, const char *absence)
{
    Data *data = NEW(arena, Data);
    *data = (Data){.view = {.dtype = dtype, .shape = *shape}, .absence = absence};
    return data;
}

Data *data_meta(Arena *arena, DType dtype, const Shape *shape, const char *recipe)
{
    Data *data = data_absent(arena, dtype, shape,
                             "it was exported without data, from a meta or fake tensor");
    data->is_meta = true;
    data->recipe = recipe;
    return data;
}

Data *data_copy(Arena *arena, const View *view, DType dtype)
{
    void *elements = NULL;
    Data *data = data_new(arena, dtype, &view->shape, &elements);
    view_pack(view, dtype, elements);
    return data;
}

const Data *data_reshaped(Arena *arena, const Data *data, const Shape *shape)
{
    if (!data_is_readable(data) || shapes_equal(shape, &data->view.shape))
        return data;
    Data *shaped = arena_copy(arena, data, sizeof *data);
    if (!view_reshape(&shaped->view, shape)) {
        shaped = data_copy(arena, &data->view, data->view.dtype);
        view_reshape(&shaped->view, shape);
    }
    return shaped;
}

Bytes packed_elements(Arena *arena, View view, DType dtype)
{
    bool starts_in_a_byte = view.offset * dtype_traits(dtype).bits % 8;
    if (!view_is_packed(&view) || dtype != view.dtype || starts_in_a_byte) {
        View parts = view_as_pairs(view);
        view = data_copy(arena, &parts, parts.dtype == view.dtype ? dtype : parts.dtype)->view;
    }
    return (Bytes){(const uint8_t *)view.base + dtype_size(view.dtype, view.offset),
                   view_packed_size(&view)};
}

void elements_write(OutputFile *file, View view, DType dtype)
{
    Arena scratch = {0};
    Bytes elements = packed_elements(&scratch, view, dtype);
    output_write(file, elements.start, elements.size);
    arena_free(&scratch);
}

Type data_type(const Data *data)
{
    return (Type){.dtype = data->view.dtype, .shape = data->view.shape};
}

bool data_is_readable(const Data *data)
{
    return data->view.base && dtype_is_real(data->view.dtype);
}

bool data_equal(const Data *a, const Data *b)
{
    if (!data_is_readable(a) || !data_is_readable(b) || a->view.dtype != b->view.dtype ||
        !shapes_equal(&a->view.shape, &b->view.shape))
        return false;
    View x = view_coalesced(a->view), y = view_coalesced(b->view);
    int64_t count = shape_count(&x.shape), equal = 0;
    // Equal bytes settle it at once. Others may yet be equal elements, as two of a bool's are.
    if (view_is_packed(&x) && view_is_packed(&y) && dtype_traits(x.dtype).bits >= 8 &&
        memcmp(packed_elements(NULL, x, x.dtype).start, packed_elements(NULL, y, y.dtype).start,
               view_packed_size(&x)) == 0)
        equal = count;
    while (equal < count && view_get(&x, equal).u == view_get(&y, equal).u)
        equal++;
    view_note_read(&x);
    view_note_read(&y);
    return equal == count;
}

void element_print(Text *out, Cell cell, DType dtype)
{
    if (dtype == DTYPE_BOOL) {
        text_add(out, cell.i ? "true" : "false");
    } else if (dtype == DTYPE_U64) {
        text_format(out, "%" PRIu64, cell.u);
    } else if (!dtype_is_float(dtype)) {
        text_add_int(out, cell.i);
    } else if (!isfinite(cell.f)) {
        text_add(out, isnan(cell.f) ? "nan" : cell.f > 0 ? "inf" : "-inf");
    } else if (cell.f == trunc(cell.f) && fabs(cell.f) < 1e9) {
        text_format(out, "%.1f", cell.f);
    } else {
        char digits[32];
        for (int precision = 1; precision <= 17; precision++) {
            snprintf(digits, sizeof digits, "%.*g", precision, cell.f);
            if (round_to_float(strtod(digits, NULL), dtype) == cell.f)
                break;
        }
        text_add(out, digits);
        text_add(out, strpbrk(digits, ".e") ? "" : ".0");
    }
}
