// The verdict `overflow`: the kernel is right, and the dtype cannot hold the true value.
#include "judge/explain/explain.h"
#include "runtime/tensor/noise.h"

static Expr *saturated(Record *r, Expr *x, double largest)
{
    return MAP(r, FN_MAX, MAP(r, FN_MIN, x, expr_float(r, largest)), expr_float(r, -largest));
}

// Within its noise of the largest value, an element may or may not have overflowed. Taking an
// infinity as that value, on both sides, allows either.
static void saturate(Trial *trial)
{
    Record *r = &trial->eval.record;
    if (!trial->done || !trial->exact->is_float || !trial->captured->is_float)
        return;
    double largest = dtype_traits(trial->stored.range).largest;
    // The noise of a value far beyond the range must not reach back over all of it.
    Expr *variance = trial->variance, *most = expr_float(r, pow(largest / (2 * SCORE_LIMIT), 2));
    if (variance)
        variance = MAP(r, FN_SELECT, MAP(r, FN_IS_FINITE, trial->exact), variance,
                       noise_add(&trial->eval, MAP(r, FN_MIN, variance, most),
                                 noise_only_undecided(&trial->eval, variance)));
    Expr *agree = MAP(r, FN_EQUAL, trial->exact, trial->captured);
    trial->exact = MAP(r, FN_SELECT, agree, trial->exact, saturated(r, trial->exact, largest));
    trial->variance = variance;
    trial->captured =
        MAP(r, FN_SELECT, agree, trial->captured, saturated(r, trial->captured, largest));
}

static bool fits_limited(Span *span, Rules rules, const Judgement *j, TrialResult *fit)
{
    if (REFUTED_BY_SAMPLE(span, j, fits_limited(span, rules, j, fit)))
        return false;
    rules.thorough = rules.limited_range = true;
    // No answers at the ties fit an overflow, so the search has not found those of the other
    // elements. If nothing else has failed, they are noise again.
    bool settles_steps = span->settles_steps;
    const Score *tally = &j->tally;
    span->settles_steps &=
        tally->failed > tally->failed_plus_infinity + tally->failed_minus_infinity;
    Trial trial;
    trial_replay(&trial, span, rules);
    span->settles_steps = settles_steps;
    saturate(&trial);
    *fit = trial_finish(&trial);
    return explains(*fit, j);
}

Cause cause_from_range(Span *span, const Judgement *j, TrialResult *fit)
{
    Rules as_in_pytorch = span->rules;
    as_in_pytorch.wide_numbers = true;
    if (!fits_limited(span, span->rules, j, fit) && !fits_limited(span, as_in_pytorch, j, fit))
        return (Cause){0};
    return (Cause){
        CAUSE_OVERFLOW,
        "The kernel did as the graph declares, but a true value on the way is outside the "
        "range of its dtype. Compute this step in a wider dtype, or scale its input."};
}
