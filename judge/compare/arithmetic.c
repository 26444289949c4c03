// A rule's tool decides the dtype that each operation rounds to, and what becomes of zeros, NaNs
// and infinities. Elements are read a strip at a time. A statistic first gathers one term for each
// element, so that reduce.c can take them in NumPy's order.
#include "judge/compare/arithmetic.h"

#include "judge/compare/reduce.h"
#include "judge/compare/strip.h"

#include <float.h>
#include <stdlib.h>

typedef struct Work {
    Operands operands;
    const Criteria *rule;
    int64_t count;
    DType dtype;       // what a difference or a product rounds to
    DType later_dtype; // and what is made of the differences
    double *terms;     // room for one of each element
} Work;

typedef enum Term { TERM_ABS, TERM_REL, TERM_ABS_SQUARED, TERM_A, TERM_AA, TERM_BB, TERM_AB } Term;

// What NumPy computes in, once Polygraphy has widened f16 and the short integers.
static DType promoted(DType a, DType b)
{
    a = a == DTYPE_BOOL ? b : a;
    b = b == DTYPE_BOOL ? a : b;
    bool is_short = dtype_is_float(a) && dtype_is_float(b) && a != DTYPE_F64 && b != DTYPE_F64;
    return is_short ? DTYPE_F32 : DTYPE_F64;
}

static Work work_for(const Operands *operands, const Criteria *rule)
{
    Work work = {operands_coalesced(operands), rule, shape_count(&operands->a.shape), DTYPE_F64,
                 DTYPE_F64};
    if (rule->like == LIKE_MAX)
        work.dtype = work.later_dtype = DTYPE_F32;
    if (rule->like == LIKE_POLYGRAPHY) {
        work.dtype = promoted(operands->a.dtype, operands->b.dtype);
        // Putting zeros in for equal infinities widens its differences.
        work.later_dtype = rule->infinities_equal ? DTYPE_F64 : work.dtype;
    }
    return work;
}

static double absolute_error(const Work *work, const Strip *strip, int64_t i)
{
    double a = strip->a[i], b = strip->b[i];
    bool is_ours = work->rule->like == LIKE_IRLENS;
    if (isinf(a) && a == b && (is_ours || work->rule->infinities_equal))
        return 0;
    if (isnan(a) && isnan(b) && is_ours)
        return 0;
    if (work->rule->like == LIKE_MAX)
        return fabs(rounded(rounded(a, DTYPE_F32) - rounded(b, DTYPE_F32), DTYPE_F32));
    return rounded(strip->error[i], work->dtype);
}

static double relative_error(const Work *work, double error, double b)
{
    if (work->rule->like != LIKE_POLYGRAPHY)
        return error == 0 ? 0 : rounded(error / fabs(b), work->later_dtype);
    bool is_nudged = b == 0 && dtype_is_float(work->operands.b.dtype);
    return rounded(error / (is_nudged ? DBL_EPSILON : fabs(b)), work->later_dtype);
}

static void raise_to(double *needed, double wanted)
{
    *needed = isnan(wanted) ? INFINITY : fmax(*needed, wanted);
}

static bool polygraphy_rejects(const Work *work, double error, double b, Bound *needed)
{
    Bound bound = work->rule->bound;
    double relative = relative_error(work, error, b);
    bool over_atol = is_over(error, bound.atol), over_rtol = is_over(relative, bound.rtol);
    if (over_rtol)
        raise_to(&needed->atol, error);
    if (over_atol)
        raise_to(&needed->rtol, relative);
    return over_atol && over_rtol;
}

// MAX scales by its own tensor, the candidate.
static bool max_rejects(Bound bound, double error, double a, Bound *needed)
{
    if (!isfinite(error))
        *needed = (Bound){INFINITY, INFINITY};
    if (!isfinite(error) || error == 0)
        return error != 0;
    bound = (Bound){rounded(bound.rtol, DTYPE_F32), rounded(bound.atol, DTYPE_F32)};
    double size = fabs(rounded(a, DTYPE_F32));
    double share = size == 0 ? 0 : rounded(bound.rtol * size, DTYPE_F32);
    raise_to(&needed->atol, error - share);
    if (error > bound.atol)
        raise_to(&needed->rtol, (error - bound.atol) / size);
    return error > rounded(bound.atol + share, DTYPE_F32);
}

int64_t count_foreign_mismatches(const Operands *operands, const Criteria *rule, Bound *needed)
{
    Work work = work_for(operands, rule);
    int64_t mismatched = 0;
    *needed = (Bound){0};
    for (Strip strip = {0}; strip_next(&strip, &work.operands, work.count);)
        for (int64_t i = 0; i < strip.count; i++) {
            double error = absolute_error(&work, &strip, i);
            mismatched += rule->like == LIKE_MAX
                              ? max_rejects(rule->bound, error, strip.a[i], needed)
                              : polygraphy_rejects(&work, error, strip.b[i], needed);
        }
    operands_release(&work.operands, 0, work.count);
    return mismatched;
}

static double term_at(const Work *work, Term term, const Strip *strip, int64_t i)
{
    double a = strip->a[i], b = strip->b[i], error = rounded(strip->error[i], work->dtype);
    switch (term) {
    case TERM_ABS: return absolute_error(work, strip, i);
    case TERM_REL: return relative_error(work, absolute_error(work, strip, i), b);
    case TERM_ABS_SQUARED: return error * error;
    case TERM_A: return a;
    case TERM_AA: return a * a;
    case TERM_BB: return b * b;
    default: return a * b;
    }
}

// They last until the next call. The caller frees `work->terms`.
static double *collect(Work *work, Term term)
{
    if (!work->terms)
        work->terms = memory_resize(NULL, (size_t)(work->count + 1) * sizeof(double));
    for (Strip strip = {0}; strip_next(&strip, &work->operands, work->count);)
        for (int64_t i = 0; i < strip.count; i++)
            work->terms[strip.first + i] = term_at(work, term, &strip, i);
    operands_release(&work->operands, 0, work->count);
    return work->terms;
}

static double reduce_term(Work *work, Term term)
{
    const Criteria *rule = work->rule;
    bool is_polygraphy = rule->like == LIKE_POLYGRAPHY;
    if (work->count == 0) {
        bool has_none = rule->statistic == STAT_MEAN || rule->statistic == STAT_QUANTILE;
        return is_polygraphy && has_none ? NAN : 0;
    }
    double *terms = collect(work, term);
    switch (rule->statistic) {
    case STAT_MEAN: return reduce_mean(terms, work->count, is_polygraphy ? DTYPE_F32 : DTYPE_F64);
    case STAT_MEDIAN: return reduce_median(terms, work->count, work->later_dtype);
    case STAT_QUANTILE:
        return reduce_quantile(terms, work->count, rule->quantile, work->later_dtype);
    default: return reduce_max(terms, work->count);
    }
}

Bound reduce_errors(const Operands *operands, const Criteria *rule)
{
    Work work = work_for(operands, rule);
    Bound reduced = {reduce_term(&work, TERM_REL)};
    reduced.atol = reduce_term(&work, TERM_ABS);
    free(work.terms);
    return reduced;
}

// Polygraphy squares in f64, though it subtracts and multiplies in the tensors' precision.
static double sum_of(Work *work, Term squares)
{
    return reduce_sum(collect(work, squares), work->count, DTYPE_F64);
}

static double polygraphy_cosine(Work *work)
{
    double norm_a = sqrt(sum_of(work, TERM_AA)), norm_b = sqrt(sum_of(work, TERM_BB));
    if (norm_a == 0 || norm_b == 0)
        return norm_a == norm_b;
    double cosine =
        reduce_sum(collect(work, TERM_AB), work->count, work->dtype) / (norm_a * norm_b);
    return fabs(cosine) > 1 ? copysign(1, cosine) : cosine;
}

static double polygraphy_decibels(Work *work, Test test)
{
    double noise = sum_of(work, TERM_ABS_SQUARED) / (double)work->count;
    if (noise == 0)
        return INFINITY;
    if (test == TEST_PSNR) {
        double peak = reduce_max(collect(work, TERM_A), work->count);
        return 20 * log10(peak == 0 ? 1 : peak) - 10 * log10(noise);
    }
    double signal = sum_of(work, TERM_AA) / (double)work->count;
    return signal == 0 ? -INFINITY : 10 * log10(signal / noise);
}

double polygraphy_figure(const Operands *operands, const Criteria *rule, Test test)
{
    Work work = work_for(operands, rule);
    double figure = test == TEST_L2       ? sqrt(sum_of(&work, TERM_ABS_SQUARED))
                    : test == TEST_COSINE ? polygraphy_cosine(&work)
                                          : polygraphy_decibels(&work, test);
    free(work.terms);
    return figure;
}
