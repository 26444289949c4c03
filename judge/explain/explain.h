// The explain stage. It takes a span with the judgement of its value, and gives a cause, only if
// the capture fits that. It changes no verdict: blame gives the one that goes with the cause.
#pragma once

#include "judge/score/budget.h"

// What the earlier values of a walk have shown. Zero-initialise one to make it.
typedef struct Precedents {
    CauseMemory causes;
    int times_narrower[PRECISION_COUNT]; // findings that each explains, and no hypothesis does
    bool knows_a_precision;              // one of them has explained so many that it is tried first
} Precedents;

// An element that can no longer be judged has not been explained.
static inline bool explains(TrialResult tried, const Judgement *finding)
{
    return tried.clears && tried.score.undecided <= finding->tally.undecided;
}

// why.c
// What a check with no finding takes, in the units in which the search counts its own effort.
double effort_of_check(const Model *model, const Matching *matching);
// Of any kind, with the surest first.
Cause cause_of_finding(Span *span, const Judgement *finding, Precedents *precedents);
// The one that fits within the declared budget, if any does. It is sought on the host.
Cause cause_in_span(Span *span, const Judgement *finding, Precedents *precedents);
// Of a value that is within its budget, if it is bit for bit what a faulty kernel gives.
Cause cause_of_bias_in(Span *span);
// Likewise, if its errors lean as a wrong constant makes them. See cause_below_rounding.
Cause cause_of_lean_in(Span *span, Precedents *precedents, bool allows_factor);
const struct IdiomIndex *idioms_of(const Replayer *replayer, Precedents *precedents);

// range.c: if the capture is what a correct kernel gives when values do not fit their dtype.
// `fit` is then the trial that showed it.
Cause cause_from_range(Span *span, const Judgement *j, TrialResult *fit);

// harm.c: whether the capture shows that an overflow in the span changes no output.
bool overflow_is_harmless(const Span *span);

// poles.c: if all that fails is a NaN or an infinity that the span's own roundings lead to.
Cause cause_from_pole(Span *span, const Judgement *j);

// weak_totals.c: if the capture is what totals give that are kept in a 16-bit dtype, or nearly so.
Cause cause_from_weak_totals(Span *span, const Judgement *j, bool *agrees_fully);

// precision.c: if the error is the noise of arithmetic in a narrower dtype; or with some number of
// bits.
Cause cause_from_precision(Span *span, const Judgement *j);
Cause cause_from_effective_bits(Span *span, const Judgement *j);
