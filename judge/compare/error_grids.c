// One pass over the pair fills the heatmaps and finds the ranges, and a second fills the scatter
// within those. A cell of a heatmap keeps the worst error of its elements and not their mean, so a
// single one still shows.
#include "judge/compare/error_grids.h"

#include "judge/compare/strip.h"

enum { SHORTEST_WRAPPED_ROW = 64, CELLS_PER_MARGIN = 10 };

// A walk along a pair, a strip at a time.
typedef struct Walk {
    Strip strip;
    Operands operands;
    double magnitudes[STRIP], errors[ERROR_MEASURES][STRIP];
} Walk;

static Walk walk_start(const View *a, const View *b)
{
    return (Walk){.operands = operands_coalesced(&(Operands){*a, *b})};
}

static bool walk_next(Walk *walk)
{
    Strip *strip = &walk->strip;
    if (!strip_next(strip, &walk->operands, shape_count(&walk->operands.b.shape)))
        return false;
    for (int64_t i = 0; i < strip->count; i++) {
        double a = strip->a[i], b = strip->b[i], error = strip->error[i];
        if (isnan(error) && (a == b || (isnan(a) && isnan(b))))
            error = 0;
        walk->magnitudes[i] = fabs(b);
        walk->errors[ABSOLUTE_ERROR][i] = error;
        walk->errors[RELATIVE_ERROR][i] = error > 0 && isfinite(error) ? error / fabs(b) : error;
    }
    return true;
}

bool error_is_worse(double error, double other)
{
    return !(error <= other) && !isnan(other);
}

static void keep_worse(double *cell, double error)
{
    if (error_is_worse(error, *cell))
        *cell = error;
}

static void extend(Extent *extent, double number)
{
    if (number > 0 && isfinite(number)) {
        extent->least = extent->least > 0 ? MIN(extent->least, number) : number;
        extent->greatest = MAX(extent->greatest, number);
    }
}

static void summarise(ErrorSummary *summary, double error, int64_t position)
{
    if (!isfinite(error))
        ++*(isnan(error) ? &summary->nans : &summary->infinities);
    else if (error > summary->finite.greatest)
        summary->worst_at = position;
    extend(&summary->finite, error);
}

static CellGrid grid_new(Arena *arena, int rows, int columns)
{
    return (CellGrid){rows, columns, NEW_ARRAY(arena, double, (size_t)rows *(size_t)columns)};
}

static int64_t parts(int64_t whole, int64_t part)
{
    return (whole + part - 1) / part;
}

// The columns are the last axis that is longer than 1. A vector wraps at a power of two, where
// the faults of a tiled kernel line up.
static Heatmaps lay_out(const Shape *shape)
{
    int axis = shape->rank - 1;
    while (axis > 0 && shape->dims[axis] == 1)
        axis--;
    int64_t count = shape_count(shape), columns = axis < 0 ? 1 : shape->dims[axis];
    if (!count)
        return (Heatmaps){axis, 0, 0};
    if (columns < count || count <= SHORTEST_WRAPPED_ROW)
        return (Heatmaps){MAX(axis, 0), count / columns, columns};
    for (columns = SHORTEST_WRAPPED_ROW; columns < count / columns;)
        columns *= 2;
    return (Heatmaps){-1, parts(count, columns), columns};
}

Heatmaps heatmaps_of(Arena *arena, const View *a, const View *b, int rows, int columns)
{
    Heatmaps maps = lay_out(&b->shape);
    maps.rows_per_cell = MAX(1, parts(maps.rows, rows));
    maps.columns_per_cell = MAX(1, parts(maps.columns, columns));
    rows = (int)parts(maps.rows, maps.rows_per_cell);
    columns = (int)parts(maps.columns, maps.columns_per_cell);
    for (ErrorMeasure kind = 0; kind < ERROR_MEASURES; kind++)
        maps.grids[kind] = grid_new(arena, rows, columns);
    if (!maps.columns)
        return maps;

    for (Walk walk = walk_start(a, b); walk_next(&walk);)
        for (int64_t i = 0; i < walk.strip.count; i++) {
            extend(&maps.reference, walk.magnitudes[i]);
            if (walk.errors[ABSOLUTE_ERROR][i] == 0)
                continue;
            int64_t at = walk.strip.first + i;
            int64_t cell = at / maps.columns / maps.rows_per_cell * columns +
                           at % maps.columns / maps.columns_per_cell;
            for (ErrorMeasure kind = 0; kind < ERROR_MEASURES; kind++) {
                keep_worse(&maps.grids[kind].cells[cell], walk.errors[kind][i]);
                summarise(&maps.errors[kind], walk.errors[kind][i], at);
            }
        }
    return maps;
}

int scatter_place(Decades decades, int cells, double exponent)
{
    if (!isfinite(exponent))
        return exponent < 0 ? 0 : cells - 1;
    int margin = MAX(1, cells / CELLS_PER_MARGIN), inner = cells - 2 * margin;
    int place = (int)((exponent - decades.low) / (decades.high - decades.low) * inner);
    return margin + MIN(place, inner - 1);
}

Scatter scatter_of(Arena *arena, const View *a, const View *b, const Heatmaps *heatmaps, int rows,
                   int columns)
{
    Scatter scatter = {decades_around(heatmaps->reference)};
    for (ErrorMeasure kind = 0; kind < ERROR_MEASURES; kind++) {
        scatter.errors[kind] = decades_around(heatmaps->errors[kind].finite);
        scatter.grids[kind] = grid_new(arena, rows, columns);
    }
    for (Walk walk = walk_start(a, b); walk_next(&walk);)
        for (int64_t i = 0; i < walk.strip.count; i++) {
            int column = scatter_place(scatter.magnitudes, columns, log10(walk.magnitudes[i]));
            for (ErrorMeasure kind = 0; kind < ERROR_MEASURES; kind++) {
                double error = walk.errors[kind][i];
                int row = rows - 1 - scatter_place(scatter.errors[kind], rows, log10(error));
                double *cell = &scatter.grids[kind].cells[row * columns + column];
                keep_worse(cell, isfinite(error) ? *cell + 1 : error);
            }
        }
    return scatter;
}

Extent grid_extent(const CellGrid *grid)
{
    Extent extent = {0};
    for (int i = 0; i < grid->rows * grid->columns; i++)
        extend(&extent, grid->cells[i]);
    return extent;
}

Decades decades_around(Extent extent)
{
    if (extent.greatest == 0)
        return (Decades){0, 1};
    int high = (int)ceil(log10(extent.greatest)), low = (int)floor(log10(extent.least));
    return (Decades){MIN(low, high - 1), high};
}
