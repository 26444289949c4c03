#include "runtime/compare/strip.h"

#include "ir/base/file.h"
#include "ir/base/mapping.h"
#include "runtime/cpu/fast_paths.h"

enum { CACHE_LINE = 64 };

Operands operands_coalesced(const Operands *operands)
{
    Operands merged = *operands;
    views_coalesce((View *[]){&merged.a, &merged.b}, 2);
    return merged;
}

long double cell_exact(Cell cell, DType dtype)
{
    return dtype_is_float(dtype) ? cell.f
           : dtype == DTYPE_U64  ? (long double)cell.u
                                 : (long double)cell.i;
}

WIDELY_VECTORISED static void take_floats(Strip *restrict strip, const Cell *a, const Cell *b)
{
    for (int64_t i = 0; i < strip->count; i++) {
        strip->a[i] = a[i].f;
        strip->b[i] = b[i].f;
        strip->error[i] = fabs(a[i].f - b[i].f);
    }
}

static void take_exactly(Strip *strip, const Operands *operands, const Cell *a, const Cell *b)
{
    for (int64_t i = 0; i < strip->count; i++) {
        long double x = cell_exact(a[i], operands->a.dtype),
                    y = cell_exact(b[i], operands->b.dtype);
        strip->a[i] = (double)x;
        strip->b[i] = (double)y;
        strip->error[i] = (double)fabsl(x - y);
    }
}

// Starts the next strip on its way from memory, to arrive while this one is worked on.
static inline __attribute__((always_inline)) void prefetch(const View *view, int64_t first,
                                                           int64_t count)
{
    if (view->shape.rank != 1 || view->strides[0] != 1)
        return;
    const char *start = (const char *)view->base + dtype_size(view->dtype, view->offset + first);
    for (int64_t at = 0, size = dtype_size(view->dtype, count); at < size; at += CACHE_LINE)
        __builtin_prefetch(start + at, 0, 2);
}

void strip_load(Strip *strip, const Operands *operands, int64_t first, int64_t end)
{
    Cell rooms[2][STRIP];
    strip->first = first;
    strip->count = MIN(STRIP, end - first);
    const Cell *a = tile_load(&operands->a, first, strip->count, rooms[0]);
    const Cell *b = tile_load(&operands->b, first, strip->count, rooms[1]);
    int64_t next = first + strip->count;
    prefetch(&operands->a, next, MIN(STRIP, end - next));
    if (dtype_is_float(operands->a.dtype) && dtype_is_float(operands->b.dtype))
        take_floats(strip, a, b);
    else
        take_exactly(strip, operands, a, b);
    prefetch(&operands->b, next, MIN(STRIP, end - next));
    for (int64_t i = strip->count; i < STRIP; i++)
        strip->a[i] = strip->b[i] = strip->error[i] = 0;
}

static void release(const View *view, int64_t first, int64_t end)
{
    if (view_is_packed(view))
        mapping_release(
            (Bytes){(const uint8_t *)view->base + dtype_size(view->dtype, view->offset + first),
                    (size_t)dtype_size(view->dtype, end - first)});
}

void operands_release(const Operands *operands, int64_t first, int64_t end)
{
    release(&operands->a, first, end);
    release(&operands->b, first, end);
}
