// Plain passes over a tensor's tiles: one counts and finds the bounds, one takes the mean, and one
// the deviation about that mean, so that nothing cancels. Bounds are compared as cells, so an
// integer that no double holds stays exact.
#include "runtime/statistics.h"

#include "ir/base/arena.h"
#include "runtime/cpu/fast_paths.h"

#include <string.h>

// Gives the elements of a view a tile at a time.
typedef struct Tiles {
    View view;
    int64_t done, count;
    const Cell *cells;
    double numbers[TILE];
    Cell room[TILE];
} Tiles;

static bool next_tile(Tiles *t)
{
    t->done += t->count;
    t->count = MIN(TILE, shape_count(&t->view.shape) - t->done);
    if (!t->count) {
        view_note_read(&t->view);
        return false;
    }
    t->cells = tile_load(&t->view, t->done, t->count, t->room);
    if (dtype_is_float(t->view.dtype))
        memcpy(t->numbers, t->cells, (size_t)t->count * sizeof(double));
    else
        for (int64_t i = 0; i < t->count; i++)
            t->numbers[i] = cell_as_double(t->cells[i], t->view.dtype);
    return true;
}

static bool is_less(Cell a, Cell b, DTypeKind kind)
{
    return kind == KIND_FLOAT ? a.f < b.f : kind == KIND_SIGNED ? a.i < b.i : a.u < b.u;
}

static void count_and_bound(Statistics *s, const View *view)
{
    DTypeKind kind = dtype_traits(view->dtype).kind;
    for (Tiles t = {view_coalesced(*view)}; next_tile(&t);)
        for (int64_t i = 0; i < t.count; i++) {
            if (!isfinite(t.numbers[i])) {
                *(isnan(t.numbers[i]) ? &s->nans : &s->infinities) += 1;
                continue;
            }
            if (!s->finite || is_less(t.cells[i], s->min, kind))
                s->min = t.cells[i];
            if (!s->finite || is_less(s->max, t.cells[i], kind))
                s->max = t.cells[i];
            s->zeros += t.numbers[i] == 0;
            s->finite++;
        }
}

// The mean of (x·scale − centre), or of its square.
static double moment(const View *view, int64_t finite, double scale, double centre, bool squared)
{
    double total = 0;
    for (Tiles t = {view_coalesced(*view)}; next_tile(&t);) {
        double sum = 0;
        for (int64_t i = 0; i < t.count; i++) {
            double x = isfinite(t.numbers[i]) ? t.numbers[i] * scale - centre : 0;
            sum += squared ? x * x : x;
        }
        total += sum;
    }
    return total / (double)finite;
}

Statistics statistics_of(const View *view)
{
    Statistics s = {0};
    count_and_bound(&s, view);
    if (!s.finite)
        return s;
    double min = cell_as_double(s.min, view->dtype), max = cell_as_double(s.max, view->dtype);
    // A power of two keeps the sums of any f64 in range, and loses nothing.
    double scale = ldexp(1, -ilogb(fmax(fmax(fabs(min), fabs(max)), 0x1p-1000)));
    double mean = min == max ? min * scale : moment(view, s.finite, scale, 0, false);
    s.mean = mean / scale;
    s.deviation = sqrt(moment(view, s.finite, scale, mean, true)) / scale;
    return s;
}

ValueHistogram value_histogram_of(const View *view, const Statistics *statistics)
{
    if (!statistics->finite)
        return (ValueHistogram){0};
    double min = cell_as_double(statistics->min, view->dtype),
           max = cell_as_double(statistics->max, view->dtype);
    ValueHistogram h = {min == max ? 1 : VALUE_BINS};
    double half_width = (max / 2 - min / 2) / h.bins; // the whole range may overflow
    for (int i = 0; i < h.bins; i++)
        h.edges[i] = 2 * (min / 2 + i * half_width);
    h.edges[h.bins] = max;
    for (Tiles t = {view_coalesced(*view)}; next_tile(&t);)
        for (int64_t i = 0; i < t.count; i++) {
            int bin = 0;
            for (int edge = 1; edge < h.bins; edge++)
                bin += t.numbers[i] >= h.edges[edge];
            h.counts[bin] += isfinite(t.numbers[i]) != 0;
        }
    return h;
}
