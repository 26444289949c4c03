// A NaN or an infinity that a correct rounding leads to.
//
// In log(1 - sigmoid(x)), a sigmoid that rounds to 1 gives minus infinity, though the true result
// is ordinary. No noise reaches an infinity, so if the sigmoid is not captured the value fails. The
// span is then run with its results really rounded, to see whether that gives the same.
#include "judge/explain/explain.h"
#include "runtime/tensor/noise.h"

// Takes each element as the run has it, where that is not finite and is what was captured.
static void adopt_non_finite(Trial *trial, const Held *run)
{
    Record *r = &trial->eval.record;
    if (!run)
        return;
    Expr *ours = held_tensor(&trial->eval, run)->value, *theirs = trial->captured;
    Expr *has_number =
        MAP(r, FN_OR, MAP(r, FN_EQUAL, ours, ours), MAP(r, FN_EQUAL, theirs, theirs));
    Expr *differs = MAP(r, FN_XOR, has_number, MAP(r, FN_EQUAL, ours, theirs));
    trial->exact =
        MAP(r, FN_SELECT, MAP(r, FN_OR, differs, MAP(r, FN_IS_FINITE, ours)), trial->exact, ours);
}

static bool fits_as_rounded(Span *span, const Judgement *j)
{
    if (REFUTED_BY_SAMPLE(span, j, fits_as_rounded(span, j)))
        return false;
    // The first also loses what is too small for its dtype, and the second rounds inside a node.
    Held *runs[2] = {0};
    Rules rules = span->rules;
    rules.rerun = &(Rerun){RERUN_EAGER};
    span_compute(span, (Rules){MODE_VALUES}, &runs[0]);
    span_compute(span, rules, &runs[1]);

    rules.rerun = NULL;
    rules.thorough = true;
    Trial trial;
    trial_replay(&trial, span, rules);
    for (size_t i = 0; i < COUNT_OF(runs) && trial.done && trial.exact->is_float; i++)
        adopt_non_finite(&trial, runs[i]);
    TrialResult tried = trial_finish(&trial);
    for (size_t i = 0; i < COUNT_OF(runs); i++)
        held_assign(&runs[i], NULL);
    return explains(tried, j);
}

Cause cause_from_pole(Span *span, const Judgement *j)
{
    int64_t non_finite = failed_non_finite(&j->tally);
    if (span->nodes.count < 2 || !non_finite || non_finite < j->tally.failed ||
        !fits_as_rounded(span, j))
        return (Cause){0};
    return (Cause){CAUSE_PRECISION,
                   "The kernels did as the graph declares, but a value on the way rounds to "
                   "where a later step is infinite or NaN, as in log(1 - sigmoid(x)). "
                   "Compute these steps in a wider dtype, or by a stabler formula."};
}
