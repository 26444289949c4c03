// A chart as a PNG.
#include "report/picture/chart.h"

// In pixels.
enum {
    PLOT_WIDTH = 768,
    PLOT_HEIGHT = 480,
    HEADER = 112,
    FOOTER = 84,
    LEGEND_WIDTH = 190,
    MARGIN = 24,
    LINE = 28,
    GAP = 10,
    TICK = 5,
    SWATCH = 18,
};

// A cell is then at least three pixels each way.
const Medium PNG_MEDIUM = {{PLOT_HEIGHT / 3, PLOT_WIDTH / 3, 12, 8},
                           {PLOT_HEIGHT / 6, PLOT_WIDTH / 6, 10, 7}};

static const Rgb INK = {30, 34, 44}, RULE = {130, 136, 148}, WHITE = {255, 255, 255};
static const Pen TITLE_PEN = {{30, 34, 44}, 3, 2.8}, TEXT_PEN = {{30, 34, 44}, 2, 1.6},
                 TICK_PEN = {{84, 90, 104}, 1.7, 1.35};

static int pixel_at(double cell, int cells, int pixels)
{
    return (int)(cell * pixels / cells);
}

static Rectangle cell_rectangle(const CellGrid *grid, Rectangle plot, int cell)
{
    int row = cell / grid->columns, column = cell % grid->columns;
    int x = pixel_at(column, grid->columns, plot.width), y = pixel_at(row, grid->rows, plot.height);
    return (Rectangle){plot.x + x, plot.y + y, pixel_at(column + 1, grid->columns, plot.width) - x,
                       pixel_at(row + 1, grid->rows, plot.height) - y};
}

static void draw_cells(Canvas *canvas, const Chart *chart, Rectangle plot)
{
    const CellGrid *grid = &chart->grid;
    for (int i = 0; i < grid->rows * grid->columns; i++)
        canvas_fill(canvas, cell_rectangle(grid, plot, i), cell_color(chart, grid->cells[i]));
    canvas_frame(canvas, plot, 0, RULE);
    if (chart->marked_cell >= 0)
        for (int i = 0; i < 4; i++)
            canvas_frame(canvas, cell_rectangle(grid, plot, chart->marked_cell), TICK + i,
                         i == 0 || i == 3 ? WHITE : INK);
}

static void draw_axes(Canvas *canvas, const Chart *chart, Rectangle plot)
{
    int bottom = plot.y + plot.height, free_from = 0;
    EACH (tick, chart->x.ticks) {
        int x = plot.x + pixel_at(tick->at, chart->grid.columns, plot.width);
        int half = pen_width(TICK_PEN, tick->label) / 2;
        canvas_fill(canvas, (Rectangle){x, bottom + 1, 1, TICK}, RULE);
        if (x - half >= free_from) {
            canvas_write(canvas, x, bottom + 2 * GAP, ALIGN_MIDDLE, TICK_PEN, tick->label);
            free_from = x + half + TICK;
        }
    }
    EACH (tick, chart->y.ticks) {
        int y = plot.y + pixel_at(tick->at, chart->grid.rows, plot.height);
        canvas_fill(canvas, (Rectangle){plot.x - TICK - 1, y, TICK, 1}, RULE);
        canvas_write(canvas, plot.x - GAP, y, ALIGN_END, TICK_PEN, tick->label);
    }
    Pen upwards = TEXT_PEN;
    upwards.writes_upwards = true;
    canvas_write(canvas, plot.x + plot.width / 2, bottom + 2 * GAP + LINE, ALIGN_MIDDLE, TEXT_PEN,
                 chart->x.label);
    canvas_write(canvas, MARGIN + GAP, plot.y + plot.height / 2, ALIGN_MIDDLE, upwards,
                 chart->y.label);
}

static void draw_scale(Arena *arena, Canvas *canvas, const Chart *chart, Rectangle bar)
{
    for (int y = 0; y < bar.height; y++)
        canvas_fill(canvas, (Rectangle){bar.x, bar.y + y, bar.width, 1},
                    level_color(chart, 1 - y / (bar.height - 1.0)));
    canvas_frame(canvas, bar, 0, RULE);
    Decades scale = chart->scale;
    for (int exponent = scale.low; exponent <= scale.high; exponent++) {
        int y = bar.y + pixel_at(scale.high - exponent, scale.high - scale.low, bar.height - 1);
        canvas_fill(canvas, (Rectangle){bar.x + bar.width + 1, y, TICK, 1}, RULE);
        canvas_write(canvas, bar.x + bar.width + GAP, y, ALIGN_START, TICK_PEN,
                     chart_scale_label(arena, chart, exponent));
    }
}

static void draw_legend(Arena *arena, Canvas *canvas, const Chart *chart, Rectangle plot)
{
    const double cells[] = {0, INFINITY, NAN};
    const char *labels[] = {chart->zero_label, chart->infinity_label, "NaN"};
    int x = plot.x + plot.width + LINE, y = plot.y + plot.height - 2 * LINE - SWATCH;
    canvas_write(canvas, x, plot.y + TICK, ALIGN_START, TEXT_PEN, chart->unit);
    if (grid_extent(&chart->grid).greatest > 0)
        draw_scale(arena, canvas, chart,
                   (Rectangle){x, plot.y + LINE + TICK, SWATCH, y - plot.y - 2 * LINE});
    for (size_t i = 0; i < COUNT_OF(cells); i++, y += LINE) {
        Rectangle swatch = {x, y, SWATCH, SWATCH};
        canvas_fill(canvas, swatch, cell_color(chart, cells[i]));
        canvas_frame(canvas, swatch, 0, RULE);
        canvas_write(canvas, x + SWATCH + GAP, y + SWATCH / 2, ALIGN_START, TICK_PEN, labels[i]);
    }
}

static void draw_chart(Arena *arena, Canvas *canvas, const Chart *chart, Rectangle plot)
{
    int y = plot.y - HEADER + MARGIN + TICK;
    canvas_write(canvas, plot.x, y, ALIGN_START, TITLE_PEN, chart->title);
    canvas_write(canvas, plot.x, y + LINE + TICK, ALIGN_START, TEXT_PEN, chart->subject);
    canvas_write(canvas, plot.x, y + 2 * LINE + TICK, ALIGN_START, TICK_PEN, chart->note);
    draw_cells(canvas, chart, plot);
    draw_axes(canvas, chart, plot);
    draw_legend(arena, canvas, chart, plot);
}

bool charts_save(const Chart *charts, int count, const char *path, Error *error)
{
    int left = 0, height = HEADER + PLOT_HEIGHT + FOOTER;
    for (int i = 0; i < count; i++)
        EACH (tick, charts[i].y.ticks)
            left = MAX(left, pen_width(TICK_PEN, tick->label));
    left += MARGIN + LINE + 2 * GAP;

    Arena arena = {0};
    Canvas canvas = canvas_new(&arena, left + PLOT_WIDTH + LEGEND_WIDTH, count * height);
    for (int i = 0; i < count; i++)
        draw_chart(&arena, &canvas, &charts[i],
                   (Rectangle){left, i * height + HEADER, PLOT_WIDTH, PLOT_HEIGHT});
    bool saved = canvas_save(&canvas, path, error);
    arena_free(&arena);
    return saved;
}
