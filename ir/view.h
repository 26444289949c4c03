// Shapes, and strided views of elements in memory.
#pragma once

#include "ir/element.h"

enum { MAX_RANK = 12, RANK_UNKNOWN = -1 };

typedef struct Shape {
    int rank;
    int64_t dims[MAX_RANK]; // each a Dim; in a View, all are known
} Shape;

// It borrows `base`. The offset and the strides count elements, and a stride may be negative.
typedef struct View {
    const void *base;
    DType dtype;
    Shape shape;
    int64_t offset;
    int64_t strides[MAX_RANK];
} View;

// The product of dims[from..to).
PORTABLE int64_t shape_span(const Shape *shape, int from, int to)
{
    int64_t count = 1;
    for (int axis = from; axis < to; axis++)
        count *= shape->dims[axis];
    return count;
}

PORTABLE int64_t shape_count(const Shape *shape)
{
    return shape_span(shape, 0, shape->rank);
}

// How far the `index`-th element of axes [from, to) lies from their first, in row-major order.
PORTABLE int64_t view_step(const View *view, int from, int to, int64_t index)
{
    int64_t step = 0;
    for (int axis = to - 1; axis > from; axis--) {
        step += index % view->shape.dims[axis] * view->strides[axis];
        index /= view->shape.dims[axis];
    }
    return to > from ? step + index * view->strides[from] : 0;
}

// Where the `index`-th element of the first `axes` axes starts.
PORTABLE int64_t view_locate(const View *view, int axes, int64_t index)
{
    return view->offset + view_step(view, 0, axes, index);
}

PORTABLE Cell view_at(const View *view, int64_t position)
{
    return element_load(view->base, position, view->dtype);
}

PORTABLE Cell view_get(const View *view, int64_t index)
{
    return view_at(view, view_locate(view, view->shape.rank, index));
}

View view_packed(const void *base, DType dtype, const Shape *shape);
bool view_is_packed(const View *view);
// Gives `view` another shape with as many elements, if that needs no copy.
bool view_reshape(View *view, const Shape *shape);
// Merges the axes that are adjacent in all of `views`, which have one shape. Leaves at least one.
void views_coalesce(View *const *views, int count);
View view_coalesced(View view);
// Complex elements as real ones along a new last axis. Any other view, or one with no room for an
// axis, comes back as it is.
View view_as_pairs(View view);
View view_with_axes_swapped(View view, int a, int b);
// The bytes that hold the elements of a view that has some, counted from its base.
typedef struct ByteRange {
    int64_t first, end;
} ByteRange;
ByteRange view_byte_range(const View *view);
// The bytes that the elements would take if they were packed.
size_t view_packed_size(const View *view);
// As mapping_note_read does, for those bytes.
void view_note_read(const View *view);
// Writes the elements in row-major order as `dtype`, which is floating-point if the view's is.
void view_pack(const View *view, DType dtype, void *target);
