// Loading and storing a run of a view's elements as cells. The run is taken a row at a time, so
// that each part is one strided loop, which for the usual dtypes the compiler vectorises.
#include "ir/base/arena.h"
#include "runtime/cpu/fast_paths.h"

#include <stdalign.h>

// With a constant dtype and stride, this compiles to a loop for just that case.
static inline __attribute__((always_inline)) void load_as(DType dtype, const void *base,
                                                          int64_t position, int64_t stride,
                                                          int64_t count, Cell *restrict cells)
{
    if (stride == 1)
        for (int64_t i = 0; i < count; i++)
            cells[i].f = element_load(base, position + i, dtype).f;
    else
        for (int64_t i = 0; i < count; i++)
            cells[i].f = element_load(base, position + i * stride, dtype).f;
}

WIDELY_VECTORISED void row_load(const View *view, int64_t position, int64_t stride, int64_t count,
                                Cell *restrict cells)
{
    if (stride == 0) {
        uint64_t repeated = view_at(view, position).u;
        for (int64_t i = 0; i < count; i++)
            cells[i].u = repeated;
        return;
    }
    switch (view->dtype) {
    case DTYPE_F64: load_as(DTYPE_F64, view->base, position, stride, count, cells); break;
    case DTYPE_F32: load_as(DTYPE_F32, view->base, position, stride, count, cells); break;
    case DTYPE_F16: load_as(DTYPE_F16, view->base, position, stride, count, cells); break;
    case DTYPE_BF16: load_as(DTYPE_BF16, view->base, position, stride, count, cells); break;
    default:
        for (int64_t i = 0; i < count; i++)
            cells[i] = view_at(view, position + i * stride);
    }
}

// The part of a run of elements that lies within one row.
typedef struct Segment {
    int64_t position;
    int64_t stride;
    int64_t count;
} Segment;

static Segment segment_at(const View *view, int64_t first, int64_t most)
{
    int last = view->shape.rank - 1;
    int64_t width = view->shape.dims[last], stride = view->strides[last];
    if (last == 0)
        return (Segment){view->offset + first * stride, stride, most};
    int64_t column = first % width;
    return (Segment){view_locate(view, last, first / width) + column * stride, stride,
                     MIN(most, width - column)};
}

const Cell *tile_load(const View *view, int64_t first, int64_t count, Cell *room)
{
    bool holds_cells = (view->dtype == DTYPE_F64 || view->dtype == DTYPE_I64) &&
                       (uintptr_t)view->base % alignof(Cell) == 0;
    for (int64_t done = 0; done < count;) {
        Segment segment = segment_at(view, first + done, count - done);
        if (holds_cells && segment.stride == 1 && segment.count == count)
            return (const Cell *)view->base + segment.position;
        row_load(view, segment.position, segment.stride, segment.count, room + done);
        done += segment.count;
    }
    return room;
}

void tile_store(const View *view, int64_t first, int64_t count, const Cell *cells)
{
    for (int64_t done = 0; done < count;) {
        Segment segment = segment_at(view, first + done, count - done);
        Cell *target = (Cell *)view->base + segment.position;
        if (segment.stride == 1)
            memcpy(target, cells + done, (size_t)segment.count * sizeof(Cell));
        else
            for (int64_t i = 0; i < segment.count; i++)
                target[i * segment.stride] = cells[done + i];
        done += segment.count;
    }
}
