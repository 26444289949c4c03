// One factor or one offset on every element, or an offset for each column.
#include "judge/explain/patterns.h"

enum { SAMPLES = 1 << 14, FEWEST_ELEMENTS = 4, FEWEST_ROWS = 4, MOST_DIGITS = 9 };
#define LEAST_GAIN 4.0 // a fit must leave this many times less of the squared error

typedef struct Line {
    double scale, offset;
} Line;

static bool fits(const PairScan *scan, Line line, int64_t most)
{
    DType dtype = scan->flat.captured.dtype;
    double before = 0, after = 0;
    EACH_SPREAD (i, scan->count, most) {
        Point p = scan_at(scan, i);
        p.reach *= fmax(1, fabs(line.scale));
        if (line.offset != 0 && dtype_is_float(dtype)) // the sum is rounded at its own size
            p.reach += ldexp(fabs(p.captured), 1 - dtype_traits(dtype).mantissa_bits);
        double score =
            point_score((Point){line.scale * p.exact + line.offset, p.captured, p.reach});
        if (!(score <= SCORE_LIMIT))
            return false;
        after += score * score;
        before += pow(point_score(p), 2);
    }
    return LEAST_GAIN * after < before && scan_is_healthy(scan, after, MIN(scan->count, most));
}

// By least squares, each on its own. False if the exact elements are too alike to tell the two
// apart.
static bool estimate(const PairScan *scan, Line *line)
{
    int64_t changes = 0;
    double products = 0, squares = 0, errors = 0, weights = 0, previous = NAN;
    EACH_SPREAD (i, scan->count, SAMPLES) {
        Point p = scan_at(scan, i);
        // An element with no reach at all is taken to be known to seven digits.
        double weight = 1 / (p.reach * p.reach + 1e-14 * p.captured * p.captured + 1e-200);
        if (!isfinite(p.exact * p.captured) || !(weight > 0))
            continue;
        products += weight * p.exact * p.captured;
        squares += weight * p.exact * p.exact;
        errors += weight * (p.captured - p.exact);
        weights += weight;
        changes += p.exact != previous;
        previous = p.exact;
    }
    *line = (Line){products / squares, errors / weights};
    return changes >= FEWEST_ELEMENTS;
}

// The roundest that fits.
static bool settle(const PairScan *scan, Line *line, double *number)
{
    double fitted = *number;
    for (int digits = 1; digits <= MOST_DIGITS; digits++) {
        *number = round_to_digits(fitted, digits);
        if (fits(scan, *line, SAMPLES) && fits(scan, *line, INT64_MAX))
            return true;
    }
    return false;
}

Cause pattern_of_scale(Arena *arena, const PairScan *scan)
{
    Line fitted;
    if (!estimate(scan, &fitted))
        return (Cause){0};
    Line line = {fitted.scale, 0};
    if (line.scale != 0 && isfinite(line.scale) && settle(scan, &line, &line.scale))
        return (Cause){
            CAUSE_ATTRIBUTE,
            arena_format(arena, "Every element is %.9g times what it should be. Look for %s.",
                         line.scale,
                         line.scale == -1 ? "a lost sign, or operands that are swapped"
                                          : "a scale that is missing, or applied twice")};
    line = (Line){1, fitted.offset};
    if (isfinite(line.offset) && settle(scan, &line, &line.offset))
        return (Cause){CAUSE_OPERAND,
                       arena_format(arena,
                                    "Every element is %.9g too %s. Look for a constant or a zero "
                                    "point that is missing, or applied twice.",
                                    fabs(line.offset), line.offset > 0 ? "high" : "low")};
    return (Cause){0};
}

Cause pattern_of_columns(Arena *arena, const PairScan *scan)
{
    int64_t width = scan->shape.rank ? scan->shape.dims[scan->shape.rank - 1] : 0, wrong = 0;
    if (width < 2 || scan->count < FEWEST_ROWS * width || scan->count > MOST_SCANNED ||
        !dtype_is_float(scan->flat.captured.dtype))
        return (Cause){0};
    double rounding = ldexp(1, 1 - dtype_traits(scan->flat.captured.dtype).mantissa_bits);
    double before = 0, after = 0;
    for (int64_t i = 0; i < scan->count; i++) {
        Point p = scan_at(scan, i), top = scan_at(scan, i % width);
        wrong += i < width && point_score(p) > SCORE_LIMIT;
        before += pow(p.captured - p.exact, 2);
        after += pow((p.captured - p.exact) - (top.captured - top.exact), 2);
        double score = point_score((Point){p.exact - top.exact, p.captured - top.captured,
                                           p.reach + top.reach + rounding * fabs(p.captured)});
        if (!(score <= SCORE_LIMIT))
            return (Cause){0};
    }
    // Mere roundings fit that wider reach too, so the offsets must be nearly all of the error.
    if (!wrong || !(pow(LEAST_GAIN, 4) * after < before))
        return (Cause){0};
    return (Cause){CAUSE_OPERAND,
                   arena_format(arena,
                                "Every row has the same error, in %lld of its %lld columns. Look "
                                "for a bias that is wrong, or that the graph does not have.",
                                (long long)wrong, (long long)width),
                   .is_pattern = true};
}
