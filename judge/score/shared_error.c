// An error that many terms of a product share adds up faster than the budget expects.
//
// To widen the budget for the worst case would hide faults. So a failing span is run again with the
// errors that correct engines make, and an element gains room only where such a run is itself
// beyond the budget, and only as much as that run needs.
#include "judge/score/budget.h"
#include "runtime/tensor/noise.h"

// In standard deviations. Errors that are independent, as the budget has them, seldom go further.
#define ORDINARY_STRAY 3.0
// A shift only bounds an error, and does not reproduce it. So a fault of that size would pass too,
// and the value is unchecked if the room that it takes is more than this share of it.
#define MOST_BOUNDED_SLACK 0.05

static bool clears_after(Span *span, Rules rules, RerunKind first, RerunKind end)
{
    for (RerunKind kind = first; kind < end; kind++) {
        Rules rerunning = rules;
        rerunning.thorough = false;
        rerunning.rerun = &(Rerun){kind};
        span->replayer->frame.drops_noise = kind < RERUN_FIRST_DRAW;
        span_compute(span, rerunning, &span->leeway.reruns[kind]);
        span->replayer->frame.drops_noise = false;
    }
    TrialResult tried = span_try(span, rules);
    span->leeway.is_too_wide =
        tried.clears && first == RERUN_FIRST_SHIFT &&
        tried.slack_square_sum > pow(MOST_BOUNDED_SLACK, 2) * tried.score.square_sum;
    return tried.clears;
}

// The reruns stay in the leeway only if the whole value has passed with them.
static bool clears_with_reruns(Span *span, const Judgement *finding, Rules *rules)
{
    // The first two make the very errors of most engines, and so leave the least room.
    bool clears = clears_after(span, *rules, RERUN_EAGER, RERUN_FIRST_DRAW) ||
                  clears_after(span, *rules, RERUN_FIRST_DRAW, RERUN_FIRST_SHIFT) ||
                  clears_with_terms(span, finding, rules) ||
                  clears_after(span, *rules, RERUN_FIRST_SHIFT, RERUN_COUNT);
    if (clears && !span->is_sampled)
        return true;
    for (RerunKind kind = 0; kind < RERUN_COUNT; kind++)
        held_assign(&span->leeway.reruns[kind], NULL);
    span->leeway.is_too_wide = false;
    return clears;
}

bool clears_with_shared_error(Span *span, const Judgement *finding, Rules *rules)
{
    // It takes one node to make the error, and another to add it up. No rounding makes a NaN.
    if (span->nodes.count < 2 || !isfinite(finding->score))
        return false;
    Rules of_sample = *rules;
    return !REFUTED_BY_SAMPLE(span, finding, clears_with_reruns(span, finding, &of_sample)) &&
           clears_with_reruns(span, finding, rules);
}

// How far a rerun lies from the exact value.
static Expr *stray_of(Trial *trial, const Held *rerun)
{
    Record *r = &trial->eval.record;
    Expr *stray = MAP(r, FN_SUB, held_tensor(&trial->eval, rerun)->value, trial->exact);
    return MAP(r, FN_SELECT, MAP(r, FN_IS_FINITE, stray), MAP(r, FN_ABS, stray), expr_float(r, 0));
}

void allow_shared_error(Trial *trial, const Leeway *leeway)
{
    Record *r = &trial->eval.record;
    if (!trial->variance || !trial->exact->is_float || !trial->captured->is_float)
        return;
    // The draws measure the variance, with the correlations that the budget leaves out. Each other
    // rerun is an error that an engine may have in full.
    Expr *measured = NULL, *stray = NULL,
         *share = expr_float(r, 1.0 / (RERUN_FIRST_SHIFT - RERUN_FIRST_DRAW));
    for (RerunKind kind = 0; kind < RERUN_COUNT; kind++) {
        Expr *own = leeway->reruns[kind] ? stray_of(trial, leeway->reruns[kind]) : NULL;
        if (own && rerun_is_draw(kind))
            measured = noise_add(&trial->eval, measured, noise_through(&trial->eval, own, share));
        else if (own)
            stray = stray ? MAP(r, FN_MAX, stray, own) : own;
    }
    if (measured)
        trial->variance = MAP(r, FN_MAX, trial->variance, measured);
    if (!stray)
        return;
    Expr *ordinary =
        MAP(r, FN_MUL, MAP(r, FN_SQRT, trial->variance), expr_float(r, ORDINARY_STRAY));
    Expr *has_room = MAP(r, FN_LESS, ordinary, stray);
    // An element is held against the nearest point that is within the stray of its exact value.
    Expr *nearest = MAP(r, FN_MIN, MAP(r, FN_ADD, trial->exact, stray),
                        MAP(r, FN_MAX, MAP(r, FN_SUB, trial->exact, stray), trial->captured));
    has_room = MAP(r, FN_AND, has_room, MAP(r, FN_IS_FINITE, nearest));
    trial->exact = MAP(r, FN_SELECT, has_room, nearest, trial->exact);
    trial->slack = MAP(r, FN_SELECT, has_room, stray, expr_float(r, 0));
}
