// A chart in a terminal's characters.
#include "report/picture/chart.h"

enum { WIDTH = 64, HEIGHT = 16 };

const Medium TEXT_MEDIUM = {{HEIGHT, WIDTH, 6, 6}, {HEIGHT, WIDTH, 6, 6}};

// A character, and the colour of a 256-colour terminal that is like the PNG's.
typedef struct Patch {
    char mark;
    int color;
} Patch;

static const Patch SHADES[] = {{'.', 229}, {':', 222}, {'-', 215}, {'=', 209},
                               {'+', 167}, {'*', 161}, {'#', 90},  {'@', 53}};
static const Patch ZERO_PATCH = {' ', 255}, NAN_PATCH = {'N', 33}, INFINITY_PATCH = {'I', 35};
enum { SHADE_COUNT = COUNT_OF(SHADES) };

static Patch shade_patch(int shade, bool colored)
{
    return colored ? (Patch){' ', SHADES[shade].color} : SHADES[shade];
}

static Patch cell_patch(const Chart *chart, double cell, bool colored)
{
    if (cell == 0 || !isfinite(cell))
        return cell == 0 ? ZERO_PATCH : isnan(cell) ? NAN_PATCH : INFINITY_PATCH;
    return shade_patch(MIN((int)(chart_level(chart, cell) * SHADE_COUNT), SHADE_COUNT - 1),
                       colored);
}

static void put_patch(Text *out, bool colored, Patch patch, int width)
{
    if (colored)
        text_format(out, "\033[30;48;5;%dm", patch.color);
    for (int i = 0; i < width; i++)
        text_add_char(out, patch.mark);
    text_add(out, colored ? "\033[0m" : "");
}

static void put_row(Text *out, const Chart *chart, bool colored, int row, int indent)
{
    const CellGrid *grid = &chart->grid;
    const char *label = "";
    EACH (tick, chart->y.ticks)
        if ((int)tick->at == row)
            label = tick->label;
    text_format(out, "%*s |", indent, label);
    for (int column = 0; column < grid->columns; column++)
        put_patch(out, colored,
                  cell_patch(chart, grid->cells[row * grid->columns + column], colored),
                  WIDTH / grid->columns);
    text_add(out, "|\n");
}

static void put_column_axis(Text *out, const Chart *chart, int indent)
{
    int cell_width = WIDTH / chart->grid.columns, width = cell_width * chart->grid.columns;
    char rule[WIDTH];
    memset(rule, '-', sizeof rule);
    Text labels = {0};
    text_format(&labels, "%*s", indent, "");
    EACH (tick, chart->x.ticks) {
        int at = (int)(tick->at * cell_width);
        int gap = indent + 2 + at - (int)strlen(tick->label) / 2 - (int)labels.length;
        if (gap > 0) {
            rule[at] = '+';
            text_format(&labels, "%*s%s", gap, "", tick->label);
        }
    }
    text_format(out, "%*s '%.*s'\n%s\n%*s  %s\n", indent, "", width, rule, labels.chars, indent, "",
                chart->x.label);
    text_free(&labels);
}

static void put_legend(Text *out, const Chart *chart, bool colored, int indent)
{
    Arena arena = {0};
    text_format(out, "%*s  %s: ", indent, "", chart->unit);
    if (grid_extent(&chart->grid).greatest > 0) {
        text_format(out, "%s ", chart_scale_label(&arena, chart, chart->scale.low));
        for (int shade = 0; shade < SHADE_COUNT; shade++)
            put_patch(out, colored, shade_patch(shade, colored), colored ? 2 : 1);
        text_format(out, " %s (log)   ", chart_scale_label(&arena, chart, chart->scale.high));
    }
    put_patch(out, colored, INFINITY_PATCH, 1);
    text_format(out, " %s   ", chart->infinity_label);
    put_patch(out, colored, NAN_PATCH, 1);
    text_add(out, " NaN\n");
    arena_free(&arena);
}

void put_chart(Text *out, const Chart *chart, bool colored)
{
    text_format(out, colored ? "\n\033[1m%s\033[0m of %s: %s\n" : "\n%s of %s: %s\n", chart->title,
                chart->subject, chart->note);
    if (!chart->grid.rows || !chart->grid.columns)
        return;
    int indent = 0;
    EACH (tick, chart->y.ticks)
        indent = MAX(indent, (int)strlen(tick->label));
    if (chart->y.label[0])
        text_format(out, "%*s\n", indent, chart->y.label);
    for (int row = 0; row < chart->grid.rows; row++)
        put_row(out, chart, colored, row, indent);
    put_column_axis(out, chart, indent);
    put_legend(out, chart, colored, indent);
}
