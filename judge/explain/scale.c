// One factor, or one offset, on every element.
#include "judge/explain/patterns.h"

enum { SAMPLES = 1 << 14, FEWEST_ELEMENTS = 4, MOST_DIGITS = 9 };
#define LEAST_GAIN 4.0 // a fit must leave this many times less of the squared error

typedef struct Line {
    double scale, offset;
} Line;

static bool fits(const Evidence *evidence, Line line, int64_t most)
{
    int64_t count = evidence_count(evidence);
    double before = 0, after = 0;
    for (int64_t n = 0; n < MIN(count, most); n++) {
        int64_t i = spread_index(count, most, n);
        double exact = element_of(&evidence->exact, i),
               captured = element_of(&evidence->captured, i);
        double reach = evidence_reach(evidence, i) * fmax(1, fabs(line.scale));
        if (line.offset != 0 && dtype_is_float(evidence->captured.dtype))
            reach +=
                ldexp(fabs(captured), 1 - dtype_traits(evidence->captured.dtype).mantissa_bits);
        double score = error_score(line.scale * exact + line.offset, captured, reach);
        if (!(score <= SCORE_LIMIT))
            return false;
        after += score * score;
        before += pow(error_score(exact, captured, reach), 2);
    }
    return LEAST_GAIN * after < before &&
           (!evidence->variance.base ||
            after <= HEALTHY_SCORE * HEALTHY_SCORE * (double)MIN(count, most));
}

// By least squares, each on its own. False if the exact elements are too alike to tell the two
// apart.
static bool estimate(const Evidence *evidence, Line *line)
{
    int64_t count = evidence_count(evidence), used = 0, changes = 0;
    double products = 0, squares = 0, errors = 0, weights = 0, previous = NAN;
    for (int64_t n = 0; n < MIN(count, SAMPLES); n++) {
        int64_t i = spread_index(count, SAMPLES, n);
        double exact = element_of(&evidence->exact, i),
               captured = element_of(&evidence->captured, i);
        if (!isfinite(exact * captured))
            continue;
        double weight =
            1 / (pow(evidence_reach(evidence, i), 2) + 1e-14 * captured * captured + 1e-200);
        if (!(weight > 0))
            continue;
        products += weight * exact * captured;
        squares += weight * exact * exact;
        errors += weight * (captured - exact);
        weights += weight;
        changes += exact != previous;
        previous = exact;
        used++;
    }
    *line = (Line){products / squares, errors / weights};
    return changes >= FEWEST_ELEMENTS && used >= FEWEST_ELEMENTS;
}

// The roundest that fits.
static bool settle(const Evidence *evidence, Line *line, double *number)
{
    double fitted = *number;
    for (int digits = 1; digits <= MOST_DIGITS; digits++) {
        *number = round_to_digits(fitted, digits);
        if (fits(evidence, *line, SAMPLES) && fits(evidence, *line, INT64_MAX))
            return true;
    }
    return false;
}

Cause pattern_of_scale(Arena *arena, const Evidence *evidence)
{
    Line fitted;
    if (!estimate(evidence, &fitted))
        return (Cause){0};
    Line line = {fitted.scale, 0};
    if (line.scale != 0 && isfinite(line.scale) && settle(evidence, &line, &line.scale))
        return (Cause){
            CAUSE_ATTRIBUTE,
            arena_format(arena, "Every element is %.9g times what it should be. Look for %s.",
                         line.scale,
                         line.scale == -1 ? "a lost sign, or operands that are swapped"
                                          : "a scale that is missing, or applied twice")};
    line = (Line){1, fitted.offset};
    if (isfinite(line.offset) && settle(evidence, &line, &line.offset))
        return (Cause){CAUSE_OPERAND,
                       arena_format(arena,
                                    "Every element is %.9g too %s. Look for a constant or a zero "
                                    "point that is missing, or applied twice.",
                                    fabs(line.offset), line.offset > 0 ? "high" : "low")};
    return (Cause){0};
}
