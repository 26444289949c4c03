// The metrics of a pair are measured once, and each test that the rule has is decided from those,
// or in its own tool's arithmetic. The tolerance that a pair would need is rounded up, so that the
// figure which is printed does pass.
#include "judge/compare/judge.h"

#include "judge/compare/arithmetic.h"
#include "judge/compare/ranks.h"

#include <float.h>
#include <stdio.h>
#include <stdlib.h>

double rounded_up(double x)
{
    if (x == 0 || !isfinite(x))
        return isnan(x) ? INFINITY : x;
    char digits[32];
    snprintf(digits, sizeof digits, "%.2e", x);
    double nearest = strtod(digits, NULL);
    if (nearest >= x)
        return nearest;
    long exponent = strtol(strchr(digits, 'e') + 1, NULL, 10);
    snprintf(digits, sizeof digits, "%.2e", nearest + pow(10, (double)exponent - 2));
    return fmax(x, strtod(digits, NULL));
}

static void judge_elements(const Operands *operands, Ruling *found)
{
    const Criteria *rule = &found->rule;
    found->mismatched = found->metrics.mismatched;
    found->needed = found->metrics.needed;
    if (rule->like != LIKE_IRLENS)
        found->mismatched = count_foreign_mismatches(operands, rule, &found->needed);
    if (rule->like == LIKE_POLYGRAPHY)
        return;
    // These came of a division and a subtraction, which the rule's own rounding must not undo.
    double margin = 1 + 4 * (rule->like == LIKE_MAX ? FLT_EPSILON : DBL_EPSILON);
    found->needed.rtol *= margin;
    found->needed.atol *= rule->bound.rtol > 0 ? margin : 1;
}

static bool statistic_fails(const Operands *operands, Ruling *found)
{
    const Criteria *rule = &found->rule;
    Bound reduced = found->reduced = reduce_errors(operands, rule);
    // By our rule, no statistic outvotes a NaN or an infinity.
    if (rule->like == LIKE_IRLENS && found->metrics.non_finite)
        return true;
    bool over_rtol = is_over(reduced.rtol, rule->bound.rtol);
    bool over_atol = is_over(reduced.atol, rule->bound.atol);
    found->needed = (Bound){over_atol ? reduced.rtol : 0, over_rtol ? reduced.atol : 0};
    return over_rtol && over_atol;
}

static bool simple_test_fails(const Operands *operands, Ruling *found)
{
    judge_elements(operands, found);
    bool fails = found->rule.statistic == STAT_ELEMWISE ? found->mismatched > 0
                                                        : statistic_fails(operands, found);
    Bound most = fails ? (Bound){INFINITY, INFINITY} : found->rule.bound;
    found->needed.rtol = fmin(rounded_up(found->needed.rtol), most.rtol);
    found->needed.atol = fmin(rounded_up(found->needed.atol), most.atol);
    return fails;
}

static double figure_of(const Operands *operands, const Ruling *found, Test test)
{
    const Metrics *metrics = &found->metrics;
    if (test == TEST_INDICES)
        return (double)count_misplaced(&operands->a, &operands->b,
                                       (int64_t)found->rule.thresholds[test]);
    if (found->rule.like == LIKE_POLYGRAPHY)
        return polygraphy_figure(operands, &found->rule, test);
    return test == TEST_L2       ? metrics->l2
           : test == TEST_COSINE ? metrics->cosine
           : test == TEST_PSNR   ? metrics->psnr
                                 : metrics->snr;
}

static bool figure_fails(Test test, double figure, double threshold)
{
    if (test == TEST_INDICES)
        return figure > 0;
    return test == TEST_L2 ? is_over(figure, threshold) : is_over(threshold, figure);
}

bool holds_non_finite(const Metrics *metrics)
{
    return metrics->in_a.nans || metrics->in_a.infinities || metrics->in_b.nans ||
           metrics->in_b.infinities;
}

Ruling judge_tensors(const Tolerances *tolerances, const char *name, const View *a, const View *b,
                     int threads)
{
    const Operands *operands = &(Operands){*a, *b, threads};
    Ruling found = {.rule = tolerances_rule(tolerances, name, a->dtype, b->dtype)};
    const Criteria *rule = &found.rule;
    found.metrics = metrics_within(operands, rule->bound);
    found.failed[TEST_SIMPLE] = simple_test_fails(operands, &found) && rule->tests[TEST_SIMPLE];
    found.is_invalid = rule->validate && holds_non_finite(&found.metrics);
    found.passed = !found.failed[TEST_SIMPLE] && !found.is_invalid;
    for (Test test = TEST_SIMPLE + 1; test < TEST_COUNT; test++)
        if (rule->tests[test]) {
            found.figures[test] = figure_of(operands, &found, test);
            found.failed[test] = figure_fails(test, found.figures[test], rule->thresholds[test]);
            found.passed &= !found.failed[test];
        }
    return found;
}
