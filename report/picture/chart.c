// Turns a pair's errors into charts, with scales and ticks that suit any medium.
#include "report/picture/chart.h"

#include "report/phrases.h"

enum { MIN_SCALE_DECADES = 3, MAX_SCALE_DECADES = 8, LONGEST_NAME = 56 };

static const char *const KIND_NAMES[] = {"Absolute error", "Relative error"};
static const char *const FORMULAS[] = {"|a-b|", "|a-b|/|b|"};

// From pale to dark, so that the order survives in grey. No colour of it is near the other three.
static const Rgb RAMP[] = {{255, 240, 170}, {253, 190, 100}, {245, 120, 70},
                           {205, 50, 85},   {125, 25, 115},  {40, 10, 70}};
static const Rgb ZERO_COLOR = {240, 242, 245}, NAN_COLOR = {0, 140, 255},
                 INFINITY_COLOR = {0, 185, 110};

double chart_level(const Chart *chart, double cell)
{
    return fmax(0, (log10(cell) - chart->scale.low) / (chart->scale.high - chart->scale.low));
}

Rgb level_color(const Chart *chart, double level)
{
    level = chart->palest + (1 - chart->palest) * level;
    int last = COUNT_OF(RAMP) - 1, stop = MIN((int)(level * last), last - 1);
    return rgb_mix(RAMP[stop], RAMP[stop + 1], level * last - stop);
}

Rgb cell_color(const Chart *chart, double cell)
{
    if (!isfinite(cell))
        return isnan(cell) ? NAN_COLOR : INFINITY_COLOR;
    return cell == 0 ? ZERO_COLOR : level_color(chart, chart_level(chart, cell));
}

static const char *power_label(Arena *arena, int exponent)
{
    return exponent >= -2 && exponent <= 3 ? arena_format(arena, "%g", pow(10, exponent))
                                           : arena_format(arena, "1e%d", exponent);
}

const char *chart_scale_label(Arena *arena, const Chart *chart, int exponent)
{
    bool is_cut = chart->scale_is_cut && exponent == chart->scale.low;
    return arena_format(arena, "%s%s", is_cut ? "<=" : "", power_label(arena, exponent));
}

// The least of 1, 2, 5, 10, 20, ... that crosses `length` in `steps`.
static int64_t round_step(int64_t length, int steps)
{
    int64_t step = 1;
    for (int i = 0; step * steps < length; i++)
        step = i % 3 == 1 ? step / 2 * 5 : step * 2;
    return step;
}

// A long name keeps its end, which tells it from its neighbours.
static const char *caption_of(Arena *arena, const char *name, const Shape *shape)
{
    Text text = {0};
    size_t length = strlen(name);
    put(&text, "%s%s ", length > LONGEST_NAME ? "..." : "",
        name + length - MIN(length, LONGEST_NAME));
    shape_print(&text, NULL, shape);
    return text_finish(&text, arena);
}

static const char *note_of(Arena *arena, const Shape *shape, const ErrorSummary *errors)
{
    Text text = {0};
    if (errors->finite.greatest > 0) {
        text_format(&text, "greatest %.3g at ", errors->finite.greatest);
        put_index(&text, shape, errors->worst_at);
    }
    const int64_t counts[] = {errors->nans, errors->infinities};
    for (size_t i = 0; i < COUNT_OF(counts); i++)
        if (counts[i])
            put(&text, "%s%s %s", text.length ? "; " : "", grouped(counts[i]),
                i ? "infinite" : "NaN");
    if (!text.length)
        text_add(&text, shape_count(shape) ? "no difference" : "no elements");
    return text_finish(&text, arena);
}

static Chart chart_new(Arena *arena, const ChartSubject *subject, const Heatmaps *heatmaps,
                       ErrorMeasure kind, CellGrid grid)
{
    const Shape *shape = &subject->b.shape;
    return (Chart){.title = KIND_NAMES[kind],
                   .subject = caption_of(arena, subject->name, shape),
                   .note = note_of(arena, shape, &heatmaps->errors[kind]),
                   .grid = grid,
                   .infinity_label = kind == RELATIVE_ERROR ? "inf, b=0" : "inf",
                   .scale = decades_around(grid_extent(&grid)),
                   .marked_cell = -1};
}

static void add_tick(Arena *arena, Axis *axis, double at, const char *label)
{
    PUSH(arena, axis->ticks, ((Tick){at, label}));
}

static Axis column_axis(Arena *arena, const Heatmaps *maps, int ticks)
{
    Axis axis = {maps->column_axis < 0 ? "position in the row"
                                       : arena_format(arena, "axis %d", maps->column_axis)};
    if (maps->rows_per_cell * maps->columns_per_cell > 1)
        axis.label =
            arena_format(arena, "%s (a cell is the worst of %lldx%lld)", axis.label,
                         (long long)maps->rows_per_cell, (long long)maps->columns_per_cell);
    for (int64_t at = 0; at < maps->columns; at += round_step(maps->columns, ticks))
        add_tick(arena, &axis, ((double)at + 0.5) / (double)maps->columns_per_cell,
                 arena_format(arena, "%lld", (long long)at));
    return axis;
}

// Ticks fall where an outer axis turns over, so that heads and channels can be told apart.
static int64_t row_step(const Shape *rows, int ticks)
{
    int64_t count = shape_count(rows), block = 1;
    for (int axis = rows->rank - 1; axis > 0 && count > 2 * block * rows->dims[axis]; axis--)
        block *= rows->dims[axis];
    return block * round_step(count / block, ticks);
}

static const char *leading_axes(Arena *arena, int count)
{
    const char *const FEW[] = {"", "axis 0", "axes 0 and 1"};
    return count < (int)COUNT_OF(FEW) ? FEW[count] : arena_format(arena, "axes 0 to %d", count - 1);
}

static Axis row_axis(Arena *arena, const Heatmaps *maps, Shape shape, int ticks)
{
    bool is_wrapped = maps->column_axis < 0;
    shape.rank = MAX(maps->column_axis, 0);
    Axis axis = {is_wrapped ? "start of the row" : leading_axes(arena, shape.rank)};
    if (!maps->rows || !axis.label[0])
        return axis;
    int64_t step = is_wrapped ? round_step(maps->rows, ticks) : row_step(&shape, ticks);
    for (int64_t at = 0; at < maps->rows; at += step) {
        Text label = {0};
        if (shape.rank > 1)
            put_index(&label, &shape, at);
        else
            text_add_int(&label, is_wrapped ? at * maps->columns : at);
        add_tick(arena, &axis, ((double)at + 0.5) / (double)maps->rows_per_cell,
                 text_finish(&label, arena));
    }
    return axis;
}

static int worst_cell(const CellGrid *grid)
{
    int worst = -1;
    for (int i = 0; i < grid->rows * grid->columns; i++)
        if (error_is_worse(grid->cells[i], worst < 0 ? 0 : grid->cells[worst]))
            worst = i;
    return worst;
}

Chart heatmap_chart(Arena *arena, const ChartSubject *subject, const Heatmaps *heatmaps,
                    ErrorMeasure kind, ChartSize size)
{
    Chart chart = chart_new(arena, subject, heatmaps, kind, heatmaps->grids[kind]);
    chart.x = column_axis(arena, heatmaps, size.x_ticks);
    chart.y = row_axis(arena, heatmaps, subject->b.shape, size.y_ticks);
    chart.unit = FORMULAS[kind];
    chart.zero_label = "equal";
    chart.scale_is_cut = chart.scale.high - chart.scale.low > MAX_SCALE_DECADES;
    chart.scale.low = MAX(chart.scale.low, chart.scale.high - MAX_SCALE_DECADES);
    // With fewer decades, the worst error could be pale.
    chart.scale.low = MIN(chart.scale.low, chart.scale.high - MIN_SCALE_DECADES);
    chart.marked_cell = worst_cell(&chart.grid);
    return chart;
}

static Axis log_axis(Arena *arena, const char *label, Decades decades, int cells, int ticks)
{
    Axis axis = {label};
    int step = (int)round_step(decades.high - decades.low, ticks);
    add_tick(arena, &axis, 0.5, "0");
    for (int exponent = decades.low; exponent <= decades.high; exponent++)
        if (exponent % step == 0)
            add_tick(arena, &axis, scatter_place(decades, cells, exponent) + 0.5,
                     power_label(arena, exponent));
    add_tick(arena, &axis, cells - 0.5, "inf/NaN");
    return axis;
}

static Chart scatter_chart(Arena *arena, const ChartSubject *subject, const Heatmaps *heatmaps,
                           const Scatter *scatter, ErrorMeasure kind, ChartSize size)
{
    Chart chart = chart_new(arena, subject, heatmaps, kind, scatter->grids[kind]);
    chart.title = arena_format(arena, "%s by magnitude", chart.title);
    chart.x = log_axis(arena, "magnitude of the reference, |b|", scatter->magnitudes,
                       chart.grid.columns, size.x_ticks);
    chart.y = log_axis(arena, FORMULAS[kind], scatter->errors[kind], chart.grid.rows, size.y_ticks);
    EACH (tick, chart.y.ticks)
        tick->at = chart.grid.rows - tick->at;
    chart.unit = "elements";
    chart.zero_label = "none";
    chart.scale = (Decades){0, MAX(chart.scale.high, 1)};
    chart.palest = 0.3; // a lone element has to stand out
    return chart;
}

void charts_of(Arena *arena, const ChartSubject *subject, const Medium *medium, Chart *heatmaps,
               Chart *plots)
{
    const View *a = &subject->a, *b = &subject->b;
    Heatmaps maps = heatmaps_of(arena, a, b, medium->heatmap.rows, medium->heatmap.columns);
    for (ErrorMeasure kind = 0; kind < ERROR_MEASURES; kind++)
        heatmaps[kind] = heatmap_chart(arena, subject, &maps, kind, medium->heatmap);
    if (!plots)
        return;
    Scatter scatter = scatter_of(arena, a, b, &maps, medium->plot.rows, medium->plot.columns);
    for (ErrorMeasure kind = 0; kind < ERROR_MEASURES; kind++)
        plots[kind] = scatter_chart(arena, subject, &maps, &scatter, kind, medium->plot);
}
