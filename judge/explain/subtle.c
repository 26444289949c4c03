// A constant that is wrong by less than one rounding of the result, as an epsilon in bf16 may be.
//
// No element shows it, but the errors lean along the result's derivative by that constant. A
// correct kernel's errors lean too, where many elements share one rounding: a row shares that of
// its statistic, and a column that of its gain. So the lean is measured once with each row as a
// single observation and once with each column, against their own scatter, and must be beyond
// chance in both.
#include "judge/explain/search.h"

// As a normal deviate, which chance passes 3 times in 10¹².
#define SURE 7.0
// Of an observation, in units of its budget. Roundings have more, so less is only luck.
#define LEAST_VARIANCE 0.05
// A kernel may keep the constant itself in 16 bits.
#define LEAST_CHANGE 0.03
// Rows that hardly differ in how they depend on the constant also round their statistics alike.
#define LEAST_SPREAD 0.02

// Of the rows. Equal elements round alike, which in bf16 gives about 4. Far more comes from a
// statistic that is rounded, or that one huge element decides, and those can lean by themselves.
#define MOST_VARIANCE 8.0

enum { MOST_ROWS = 256, MOST_COLUMNS = 512, FEWEST_OBSERVATIONS = 8 };
enum { REFINEMENTS = 3, MOST_DIGITS = 4 };

// Weighted sums of products, of the slope d, the error e and the value y.
typedef struct Lean {
    double dd, de, dy, yy;
} Lean;

typedef struct Leans {
    Lean rows[MOST_ROWS], columns[MOST_COLUMNS];
} Leans;

typedef struct Estimate {
    double step, deviation; // of the constant
    double variance;        // of the observations about the fit
    bool is_sure;
} Estimate;

static void add_element(Lean *lean, double weight, double d, double e, double y)
{
    *lean = (Lean){lean->dd + weight * d * d, lean->de + weight * d * e, lean->dy + weight * d * y,
                   lean->yy + weight * y * y};
}

static void measure_leans(const Explainer *ex, const View *here, const View *further, double nudge,
                          Leans *leans)
{
    const Shape *shape = &here->shape;
    int64_t width = shape->dims[shape->rank - 1], height = shape_count(shape) / width,
            rows = MIN(height, MOST_ROWS);
    *leans = (Leans){0};
    for (int64_t row = 0; row < rows; row++)
        for (int64_t column = 0; column < MIN(width, MOST_COLUMNS); column++) {
            int64_t at = row * height / rows * width + column;
            double y = view_get(here, at).f, d = (view_get(further, at).f - y) / nudge,
                   e = view_get(&ex->evidence.captured, at).f - y,
                   weight = 1 / view_get(&ex->weights->value.view, at).f;
            if (!isfinite(weight * d * e * y))
                continue;
            add_element(&leans->rows[row], weight, d, e, y);
            add_element(&leans->columns[column], weight, d, e, y);
        }
}

// A token that comes twice has the same errors twice.
static bool is_new(const Lean *all, const Lean *lean)
{
    for (; all < lean; all++)
        if (all->dd == lean->dd && all->de == lean->de)
            return false;
    return lean->dd > 0;
}

// Least squares of each observation's error on its slope. With `allows_factor`, a factor on all the
// values is fitted too, and only what that cannot mimic counts.
static Estimate regress(const Lean *leans, size_t count, bool allows_factor, double least_spread)
{
    double n = 0, aa = 0, ab = 0, ac = 0, bb = 0, bc = 0, cc = 0;
    for (const Lean *lean = leans; lean < leans + count; lean++) {
        if (!is_new(leans, lean))
            continue;
        double b = sqrt(lean->dd), a = lean->de / b, c = lean->dy / b;
        n++, aa += a * a, ab += a * b, ac += a * c, bb += b * b, bc += b * c, cc += c * c;
    }
    double apart = bb - bc * bc / cc;
    if (n < FEWEST_OBSERVATIONS || (least_spread && !(apart >= least_spread * least_spread * bb)))
        return (Estimate){0};
    if (allows_factor)
        aa -= ac * ac / cc, ab -= ac * bc / cc, bb = apart;
    double freedom = n - 1 - allows_factor,
           variance = fmax((aa - ab * ab / bb) / freedom, LEAST_VARIANCE),
           least_t_squared = freedom * expm1(SURE * SURE / (freedom - 0.5)); // Student's, nearly
    return (Estimate){ab / bb, sqrt(variance / bb), variance,
                      ab * ab / bb > least_t_squared * variance};
}

// No one row may decide, as the first token's would, which is unlike all others.
static bool holds_without_extremes(Lean *rows, bool allows_factor)
{
    Lean *extremes[2] = {NULL, NULL}; // in how much the constant matters to them
    for (Lean *row = rows; row < rows + MOST_ROWS; row++)
        for (int end = 0; end < 2 && row->dd > 0; end++)
            if (!extremes[end] ||
                (row->dd / row->yy > extremes[end]->dd / extremes[end]->yy) == end)
                extremes[end] = row;
    bool holds = extremes[0];
    for (int end = 0; end < 2 && holds; end++) {
        const Lean own = *extremes[end];
        for (Lean *row = rows; row < rows + MOST_ROWS; row++)
            row->dd = row->dd == own.dd ? -own.dd : row->dd; // with its repeats
        holds = regress(rows, MOST_ROWS, allows_factor, LEAST_SPREAD).is_sure;
        for (Lean *row = rows; row < rows + MOST_ROWS; row++)
            row->dd = fabs(row->dd);
    }
    return holds;
}

static Estimate estimate_at(Explainer *ex, Experiment *experiment, double number,
                            bool allows_factor)
{
    double nudge = fmax(number * 1e-4, 1e-10);
    experiment->guess.number = number;
    Held *here = explainer_run(ex, experiment);
    experiment->guess.number = number + nudge;
    Held *further = here ? explainer_run(ex, experiment) : NULL;
    Estimate by_rows = {0};
    if (further) {
        Leans *leans = NEW(&ex->arena, Leans);
        measure_leans(ex, &here->value.view, &further->value.view, nudge, leans);
        by_rows = regress(leans->rows, MOST_ROWS, allows_factor, LEAST_SPREAD);
        by_rows.is_sure = by_rows.is_sure && by_rows.variance <= MOST_VARIANCE &&
                          holds_without_extremes(leans->rows, allows_factor) &&
                          regress(leans->columns, MOST_COLUMNS, false, 0).is_sure;
    }
    held_assign(&here, NULL);
    held_assign(&further, NULL);
    return by_rows;
}

bool fit_subtly(Explainer *ex, Experiment *experiment, bool allows_factor)
{
    if (!ex->evidence.exact.shape.rank || !isfinite(distance_of(ex, experiment)))
        return false;
    double declared = experiment->guess.declared, number = declared;
    Estimate estimate = estimate_at(ex, experiment, number, allows_factor);
    if (!estimate.is_sure)
        return false;
    for (int i = 0; i < REFINEMENTS && estimate.deviation > 0; i++) {
        number = fmax(number + estimate.step, 0);
        estimate = estimate_at(ex, experiment, number, allows_factor);
    }
    // The roundest number that the errors allow.
    double round = number > 0 ? pow(10, rint(log10(number))) : 0;
    for (int digits = 1; digits <= MOST_DIGITS && fabs(round - number) > 3 * estimate.deviation;
         digits++)
        round = round_to_digits(number, digits);
    experiment->guess.number = round;
    return fabs(number - declared) > LEAST_CHANGE * declared &&
           distance_of(ex, experiment) < ex->distance;
}
