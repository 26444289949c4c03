// Loading strips. Two runs of f32 are read straight from their tensors, and other floats through
// tiles. Where an integer is involved, the difference is taken in long double, so that two which
// round to one double still differ.
#include "judge/compare/strip.h"

#include "ir/base/file.h"
#include "ir/base/mapping.h"
#include "runtime/cpu/fast_paths.h"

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

static void take_through_cells(Strip *strip, const Operands *operands)
{
    Cell rooms[2][STRIP];
    const Cell *a = tile_load(&operands->a, strip->first, strip->count, rooms[0]);
    const Cell *b = tile_load(&operands->b, strip->first, strip->count, rooms[1]);
    if (dtype_is_float(operands->a.dtype) && dtype_is_float(operands->b.dtype))
        take_floats(strip, a, b);
    else
        take_exactly(strip, operands, a, b);
}

static bool is_one_run(const View *view)
{
    return view->shape.rank == 1 && view->strides[0] == 1;
}

static bool is_run_of_f32(const View *view)
{
    return view->dtype == DTYPE_F32 && is_one_run(view);
}

// The commonest case goes straight from the tensors to the strip.
WIDELY_VECTORISED static void take_runs_of_f32(Strip *restrict strip, const View *a, const View *b)
{
    for (int64_t i = 0; i < strip->count; i++) {
        strip->a[i] = element_load(a->base, a->offset + strip->first + i, DTYPE_F32).f;
        strip->b[i] = element_load(b->base, b->offset + strip->first + i, DTYPE_F32).f;
        strip->error[i] = fabs(strip->a[i] - strip->b[i]);
    }
}

static Upcoming upcoming(const View *view, int64_t first, int64_t end)
{
    int64_t size = dtype_traits(view->dtype).bits / 8;
    if (!is_one_run(view) || first + STRIP > end)
        return (Upcoming){view->base, 0};
    return (Upcoming){(const char *)view->base + (view->offset + first) * size, size};
}

bool strip_next(Strip *strip, const Operands *operands, int64_t end)
{
    int64_t first = strip->first += strip->count;
    if (first == end)
        return false;
    strip->count = MIN(STRIP, end - first);
    strip->next_a = upcoming(&operands->a, first + STRIP, end);
    strip->next_b = upcoming(&operands->b, first + STRIP, end);
    if (is_run_of_f32(&operands->a) && is_run_of_f32(&operands->b))
        take_runs_of_f32(strip, &operands->a, &operands->b);
    else
        take_through_cells(strip, operands);
    for (int64_t i = strip->count; i < STRIP; i++)
        strip->a[i] = strip->b[i] = strip->error[i] = 0;
    return true;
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
