// A chart is a grid with all that is said around it. It is drawn as a PNG, or as text.
#pragma once

#include "ir/base/text.h"
#include "judge/compare/error_grids.h"
#include "report/picture/canvas.h"

typedef struct Tick {
    double at; // in cells, from the left or from the top
    const char *label;
} Tick;

typedef struct Axis {
    const char *label;
    VEC(Tick) ticks;
} Axis;

typedef struct Chart {
    const char *title, *subject, *note; // printable already
    CellGrid grid;
    Axis x, y;
    const char *unit, *zero_label, *infinity_label; // of the cells
    Decades scale;
    bool scale_is_cut; // some cells lie below it
    double palest;     // how much of the palest end of the colours is left out, from 0 to 1
    int marked_cell;   // the worst, or -1
} Chart;

// What there is room for.
typedef struct ChartSize {
    int rows, columns, y_ticks, x_ticks;
} ChartSize;

typedef struct Medium {
    ChartSize heatmap, plot;
} Medium;

// Two views of real numbers, of one shape. `b` is the reference.
typedef struct ChartSubject {
    const char *name;
    View a, b;
} ChartSubject;

// Fills a chart for each ErrorMeasure in both lists. `plots` may be NULL. They live in `arena`.
void charts_of(Arena *arena, const ChartSubject *subject, const Medium *medium, Chart *heatmaps,
               Chart *plots);

// Of the subject, it reads only the name and the reference's shape.
Chart heatmap_chart(Arena *arena, const ChartSubject *subject, const Heatmaps *heatmaps,
                    ErrorMeasure kind, ChartSize size);

// Where a positive, finite cell lies on the scale, from 0 to 1.
double chart_level(const Chart *chart, double cell);
const char *chart_scale_label(Arena *arena, const Chart *chart, int exponent);
Rgb level_color(const Chart *chart, double level);
Rgb cell_color(const Chart *chart, double cell);

// chart_png.c: the charts one above the other.
extern const Medium PNG_MEDIUM;
bool charts_save(const Chart *charts, int count, const char *path, Error *error);

// chart_text.c
extern const Medium TEXT_MEDIUM;
void put_chart(Text *out, const Chart *chart, bool colored);
