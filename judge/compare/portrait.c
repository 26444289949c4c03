// A portrait is a histogram and a few heatmaps, of a bounded size whatever the tensor's. It borrows
// nothing from the tensors.
#include "judge/compare/portrait.h"

enum { ROWS = 48, COLUMNS = 128 };

const Portrait *portrait_of(Arena *arena, const View *a, const View *b, int threads)
{
    if (!shape_count(&b->shape))
        return NULL;
    Portrait *portrait = NEW(arena, Portrait);
    Metrics metrics = metrics_measure(a, b, threads);
    portrait->shape = b->shape;
    portrait->heatmaps = heatmaps_of(arena, a, b, ROWS, COLUMNS);
    portrait->bin_count = metrics_bins(&metrics, portrait->bins);
    return portrait;
}

const Portrait *portrait_copy(Arena *arena, const Portrait *portrait)
{
    Portrait *copy = portrait ? arena_copy(arena, portrait, sizeof *portrait) : NULL;
    for (ErrorMeasure kind = 0; copy && kind < ERROR_MEASURES; kind++) {
        CellGrid *grid = &copy->heatmaps.grids[kind];
        grid->cells = arena_copy(arena, grid->cells,
                                 (size_t)grid->rows * (size_t)grid->columns * sizeof(double));
    }
    return copy;
}
