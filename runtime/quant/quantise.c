// Quotients and products round to f32, as in a framework and in the nodes that fake-quant adds.
#include "runtime/quant/quantise.h"

#include "ir/base/parallel.h"
#include "runtime/cpu/fast_paths.h"

#include <float.h>
#include <stdatomic.h>

enum { BAND = 16 }; // neighbouring channels that a thread takes, since they may share cache lines

typedef struct Plan {
    View source; // with the blocks' axes last
    void *target;
    int64_t channels, length; // a format with one scale has one channel
    int64_t stride;           // of a channel's elements in the target
    int64_t block;            // of elements with one scale
    int64_t piece;            // of a channel, taken at once: whole blocks
    ScaleRule rule;
    bool has_one_scale;
    NumberGrid element, block_scale, result;
    double element_top;
    double tensor_scale;
} Plan;

static inline double to_f32(double x)
{
    return (float)x;
}

static inline double clamp(double x, double least, double most)
{
    return MIN(MAX(x, least), most);
}

// The greatest power of two that is at most `magnitude`.
static inline double binade(double magnitude)
{
    return (Cell){.u = float_cell(magnitude).u & 0x7FFULL << 52}.f;
}

// Ties to even, with no upper limit. The sum is so large that its last bit is the grid's step.
static inline double round_on(NumberGrid grid, double magnitude)
{
    double shift = binade(MAX(magnitude, grid.least_normal)) * (grid.epsilon * 0x1p52);
    return magnitude + shift - shift;
}

static inline double f32_scale(double peak, double largest)
{
    return to_f32(clamp(peak / largest, LEAST_F32_SCALE, FLT_MAX));
}

static inline double scale_of_block(const Plan *p, double peak)
{
    if (p->rule == SCALE_F32)
        return f32_scale(peak, p->element.largest);
    if (p->rule == SCALE_POWER_OF_TWO)
        return clamp(binade(peak) / p->element_top, LEAST_E8M0_SCALE, 1 / LEAST_E8M0_SCALE);
    double wanted = to_f32(to_f32(peak / p->element.largest) / p->tensor_scale);
    wanted = clamp(wanted, grid_least(p->block_scale), p->block_scale.largest);
    return to_f32(MIN(round_on(p->block_scale, wanted) * p->tensor_scale, FLT_MAX));
}

// The greatest finite magnitude. Magnitudes are in the order of their bits, which vectorise.
static inline double peak_of(const Cell *cells, int64_t count)
{
    int64_t peak = 0, infinity = float_cell(INFINITY).i;
    for (int64_t i = 0; i < count; i++) {
        int64_t bits = cells[i].i & INT64_MAX, finite = bits & -(int64_t)(bits < infinity);
        peak = MAX(peak, finite);
    }
    return int_cell(peak).f;
}

VECTORISED static double peak_of_run(const View *view, int64_t first, int64_t count)
{
    Cell room[TILE];
    double peak = 0;
    for (int64_t done = 0; done < count; done += TILE) {
        int64_t size = MIN(TILE, count - done);
        double found = peak_of(tile_load(view, first + done, size, room), size);
        peak = MAX(peak, found);
    }
    return peak;
}

typedef struct PeakSearch {
    const View *view;
    _Atomic double peak;
} PeakSearch;

static void raise_peak(void *context, int64_t begin, int64_t end)
{
    PeakSearch *search = context;
    double peak = peak_of_run(search->view, begin, end - begin), known = search->peak;
    while (peak > known && !atomic_compare_exchange_weak(&search->peak, &known, peak))
        continue;
}

static double peak_of_tensor(const View *view, int threads)
{
    PeakSearch search = {view};
    parallel_for(threads, shape_count(&view->shape), WORTH_A_THREAD, raise_peak, &search);
    return search.peak;
}

// `shared` is the scale of the whole tile, or 0 if the tile is made of whole blocks.
VECTORISED static void find_scales(const Plan *p, const Cell *cells, int64_t count, double shared,
                                   double *restrict scales)
{
    for (int64_t first = 0, size; first < count; first += size) {
        size = shared ? count : MIN(p->block, count - first);
        double scale = shared ? shared : scale_of_block(p, peak_of(cells + first, size));
        for (int64_t i = 0; i < size; i++)
            scales[first + i] = scale;
    }
}

VECTORISED static void round_tile(const Plan *p, const Cell *cells, const double *scales,
                                  int64_t count, double *restrict results, QuantTally *tally)
{
    NumberGrid element = p->element, result = p->result;
    int64_t clipped = 0, flushed = 0, non_finite = 0;
    for (int64_t i = 0; i < count; i++) {
        double x = cells[i].f, magnitude = fabs(x);
        double quotient = to_f32(magnitude / scales[i]);
        double code = round_on(element, MIN(quotient, 2 * element.largest));
        double product = to_f32(MIN(code, element.largest) * scales[i]);
        double y = round_on(result, MIN(product, result.largest));
        int64_t is_finite = magnitude <= DBL_MAX;
        results[i] = is_finite ? copysign(y, x) : x;
        clipped += is_finite & (code > element.largest);
        flushed += is_finite & (y == 0) & (x != 0);
        non_finite += 1 - is_finite;
    }
    tally->clipped += clipped;
    tally->flushed += flushed;
    tally->non_finite += non_finite;
}

// `x` is already a value of the dtype, so this needs none of element_store's rounding.
static inline uint64_t exact_code(double x, DType dtype)
{
    float narrow = (float)x;
    uint32_t bits = 0;
    memcpy(&bits, &narrow, sizeof bits);
    if (dtype != DTYPE_F16)
        return dtype == DTYPE_F64 ? float_cell(x).u : dtype == DTYPE_F32 ? bits : bits >> 16;
    float magnitude = fabsf(narrow), small = magnitude < 0x1p-14F ? magnitude : 0;
    uint32_t high = (bits & INT32_MAX) >> 13, rebias = high >= 255U << 10 ? 224U : 112U;
    uint32_t subnormal = (uint32_t)(int32_t)(small * 0x1p24F);
    return (bits >> 16 & 0x8000) | (magnitude < 0x1p-14F ? subnormal : high - (rebias << 10));
}

// With a constant dtype, this compiles to loops for just that one.
static inline __attribute__((always_inline)) void store_as(DType dtype, void *restrict target,
                                                           int64_t position, int64_t stride,
                                                           int64_t count, const double *results)
{
    for (int64_t i = 0; i < count; i++) {
        uint64_t code = exact_code(results[i], dtype);
        if (dtype == DTYPE_F64)
            ((uint64_t *)target)[position + i * stride] = code;
        else if (dtype == DTYPE_F32)
            ((uint32_t *)target)[position + i * stride] = (uint32_t)code;
        else
            ((uint16_t *)target)[position + i * stride] = (uint16_t)code;
    }
}

VECTORISED static void store_tile(const Plan *p, int64_t position, int64_t count,
                                  const double *results)
{
    switch (p->source.dtype) {
    case DTYPE_F16: store_as(DTYPE_F16, p->target, position, p->stride, count, results); break;
    case DTYPE_BF16: store_as(DTYPE_BF16, p->target, position, p->stride, count, results); break;
    case DTYPE_F32: store_as(DTYPE_F32, p->target, position, p->stride, count, results); break;
    default: store_as(DTYPE_F64, p->target, position, p->stride, count, results);
    }
}

static void round_piece(const Plan *p, int64_t channel, int64_t start, QuantTally *tally)
{
    int64_t end = MIN(start + p->piece, p->length), first = channel * p->length;
    int64_t position = channel / p->stride * p->stride * p->length + channel % p->stride;
    double shared = p->has_one_scale ? p->tensor_scale : 0;
    if (p->block > TILE)
        shared = scale_of_block(p, peak_of_run(&p->source, first + start, end - start));
    for (int64_t at = start; at < end; at += TILE) {
        Cell room[TILE];
        double scales[TILE], results[TILE];
        int64_t count = MIN(TILE, end - at);
        const Cell *cells = tile_load(&p->source, first + at, count, room);
        find_scales(p, cells, count, shared, scales);
        round_tile(p, cells, scales, count, results, tally);
        store_tile(p, position + at * p->stride, count, results);
    }
}

static View with_axes_last(View view, BlockAxes axes)
{
    for (int moved = axes.from; moved < axes.to; moved++)
        for (int axis = axes.from; axis + 1 < view.shape.rank; axis++)
            view = view_with_axes_swapped(view, axis, axis + 1);
    return view;
}

static Plan make_plan(const View *source, const QuantFormat *format, BlockAxes axes, int threads)
{
    const Shape *shape = &source->shape;
    Plan p = {.rule = format->rule, .has_one_scale = format->block == BLOCK_IS_TENSOR};
    p.element = grid_of(format->element);
    p.element_top = grid_top(p.element);
    p.block_scale = grid_of(DTYPE_F8E4M3FN);
    p.result = grid_of(source->dtype == DTYPE_F64 ? DTYPE_F32 : source->dtype);

    axes = p.has_one_scale ? (BlockAxes){0, shape->rank} : axes;
    p.source = view_coalesced(with_axes_last(*source, axes));
    p.length = shape_span(shape, axes.from, axes.to);
    p.channels = shape_count(shape) / p.length;
    p.stride = shape_span(shape, axes.to, shape->rank);
    p.block = format->block == BLOCK_IS_CHANNEL ? p.length : MIN(MAX(format->block, 1), p.length);
    p.piece = MAX(TILE / p.block, 1) * p.block;

    View flat = view_coalesced(*source);
    double largest = p.element.largest * (p.rule == SCALE_TWO_LEVELS ? p.block_scale.largest : 1);
    bool scales_tensor = p.rule == SCALE_TWO_LEVELS || (p.rule == SCALE_F32 && p.has_one_scale);
    p.tensor_scale = scales_tensor ? f32_scale(peak_of_tensor(&flat, threads), largest) : 1;
    return p;
}

// An item is one piece of each channel in a band.
typedef struct Rounding {
    Plan plan;
    int64_t pieces;
    _Atomic int64_t clipped, flushed, non_finite;
} Rounding;

static void round_items(void *context, int64_t begin, int64_t end)
{
    Rounding *r = context;
    QuantTally tally = {0};
    for (int64_t item = begin; item < end; item++) {
        int64_t first = item / r->pieces * BAND;
        for (int64_t channel = first; channel < MIN(first + BAND, r->plan.channels); channel++)
            round_piece(&r->plan, channel, item % r->pieces * r->plan.piece, &tally);
    }
    r->clipped += tally.clipped;
    r->flushed += tally.flushed;
    r->non_finite += tally.non_finite;
}

QuantTally quantise(const View *source, const QuantFormat *format, BlockAxes axes, int threads,
                    void *target)
{
    int64_t count = shape_count(&source->shape);
    if (count == 0)
        return (QuantTally){0};
    Plan p = make_plan(source, format, axes, threads);
    p.target = target;
    Rounding r = {p, (p.length + p.piece - 1) / p.piece};
    int64_t items = (p.channels + BAND - 1) / BAND * r.pieces;
    parallel_for(threads, items, 1 + WORTH_A_THREAD / (count / items), round_items, &r);
    return (QuantTally){r.clipped, r.flushed, r.non_finite};
}
