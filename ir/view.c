// Arithmetic on strides. Only view_pack touches elements. Every other function gives another view
// of the same memory, or says where that memory lies.
#include "ir/view.h"

#include "ir/base/mapping.h"

View view_packed(const void *base, DType dtype, const Shape *shape)
{
    View view = {.base = base, .dtype = dtype, .shape = *shape};
    int64_t stride = 1;
    for (int axis = shape->rank - 1; axis >= 0; axis--) {
        view.strides[axis] = stride;
        stride *= shape->dims[axis];
    }
    return view;
}

bool view_is_packed(const View *view)
{
    int64_t stride = 1;
    for (int axis = view->shape.rank - 1; axis >= 0; axis--) {
        if (view->shape.dims[axis] > 1 && view->strides[axis] != stride)
            return shape_count(&view->shape) == 0;
        stride *= view->shape.dims[axis];
    }
    return true;
}

void views_coalesce(View *const *views, int count)
{
    Shape shape = views[0]->shape, merged = {0};
    for (int axis = 0; axis < shape.rank; axis++) {
        int64_t size = shape.dims[axis];
        if (size == 1)
            continue;
        bool adjacent = merged.rank > 0;
        for (int i = 0; adjacent && i < count; i++)
            adjacent = views[i]->strides[merged.rank - 1] == views[i]->strides[axis] * size;
        if (adjacent)
            merged.dims[merged.rank - 1] *= size;
        else
            merged.dims[merged.rank++] = size;
        for (int i = 0; i < count; i++)
            views[i]->strides[merged.rank - 1] = views[i]->strides[axis];
    }
    for (int i = 0; i < count; i++)
        views[i]->shape = merged.rank ? merged : (Shape){1, {1}};
}

View view_coalesced(View view)
{
    views_coalesce((View *[]){&view}, 1);
    return view;
}

View view_as_pairs(View view)
{
    if (!dtype_is_complex(view.dtype) || view.shape.rank < 0 || view.shape.rank == MAX_RANK)
        return view;
    view.dtype = dtype_part(view.dtype);
    view.offset *= 2;
    for (int axis = 0; axis < view.shape.rank; axis++)
        view.strides[axis] *= 2;
    view.strides[view.shape.rank] = 1;
    view.shape.dims[view.shape.rank++] = 2;
    return view;
}

View view_with_axes_swapped(View view, int a, int b)
{
    View swapped = view;
    swapped.shape.dims[a] = view.shape.dims[b];
    swapped.shape.dims[b] = view.shape.dims[a];
    swapped.strides[a] = view.strides[b];
    swapped.strides[b] = view.strides[a];
    return swapped;
}

bool view_reshape(View *view, const Shape *shape)
{
    View runs = *view, result = view_packed(view->base, view->dtype, shape);
    result.offset = view->offset;
    if (!view_is_packed(view)) {
        // Each new axis must fall within one evenly spaced run of the old elements.
        views_coalesce((View *[]){&runs}, 1);
        int run = runs.shape.rank - 1;
        int64_t used = 1;
        for (int axis = shape->rank - 1; axis >= 0; axis--) {
            if (used == runs.shape.dims[run] && run > 0) {
                run--;
                used = 1;
            }
            result.strides[axis] = runs.strides[run] * used;
            used *= shape->dims[axis];
            if (runs.shape.dims[run] % used != 0)
                return false;
        }
    }
    *view = result;
    return true;
}

void view_pack(const View *view, DType dtype, void *target)
{
    View rows = view_coalesced(*view);
    int last = rows.shape.rank - 1, bits = dtype_traits(dtype).bits;
    int64_t width = rows.shape.dims[last], count = shape_count(&rows.shape);
    for (int64_t done = 0; done < count;) {
        int64_t position = view_locate(&rows, last, done / width), size = bits / 8;
        if (dtype == rows.dtype && rows.strides[last] == 1 && bits % 8 == 0) {
            memcpy((char *)target + done * size, (const char *)rows.base + position * size,
                   (size_t)(width * size));
            done += width;
            continue;
        }
        for (int64_t i = 0; i < width; i++, position += rows.strides[last])
            if (dtype == rows.dtype)
                store_code(target, done++, bits, load_code(rows.base, position, bits));
            else
                element_store(target, done++, dtype, view_at(&rows, position));
    }
    view_note_read(view);
}

ByteRange view_byte_range(const View *view)
{
    int64_t lowest = view->offset, highest = view->offset;
    for (int axis = 0; axis < view->shape.rank; axis++)
        *(view->strides[axis] < 0 ? &lowest : &highest) +=
            view->strides[axis] * (view->shape.dims[axis] - 1);
    int bits = dtype_traits(view->dtype).bits;
    if (bits == 6) // only every fourth element starts a byte
        lowest -= lowest % 4;
    return (ByteRange){lowest * bits / 8, dtype_size(view->dtype, highest + 1)};
}

size_t view_packed_size(const View *view)
{
    return (size_t)dtype_size(view->dtype, shape_count(&view->shape));
}

void view_note_read(const View *view)
{
    if (!view->base || shape_count(&view->shape) == 0)
        return;
    ByteRange range = view_byte_range(view);
    mapping_note_read(
        (Bytes){(const uint8_t *)view->base + range.first, (size_t)(range.end - range.first)});
}
