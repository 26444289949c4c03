// The explain stage, as blame sees it. Each function takes a span with its judgement, and fills in
// the cause, with the verdict that goes with that, only if the capture fits it.
#pragma once

#include "judge/score/budget.h"

// why.c
// The one that fits within the declared budget, if any does. It is sought on the host.
Cause cause_in_span(Checker *c, Span *span, const Judgement *finding);
// Gives it a cause if one fits, and the verdict that goes with that.
void explain_wrong(Checker *c, Span *span, Judgement *judgement);
// These two are for a value that is within its budget. The first costs nothing.
bool may_be_biased(const Checker *c, const Judgement *judgement);
void judge_bias(Checker *c, Span *span, Judgement *judgement);

// portray.c: draws a finding's errors, while the walk holds its exact value.
void portray_finding(Checker *c, Judgement *j);

// range.c
void find_masks(Checker *c);
// Whether the capture is what a correct kernel gives when values do not fit their dtype.
bool explain_by_range(Checker *c, Span *span, Judgement *judgement);
// Takes each node before the walk does. An excused overflow is a finding after all if it helps to
// empty a row of the softmax that it reaches.
void follow_excused_overflow(Checker *c, const Node *node);

// harm.c: whether the capture shows that an overflow in the span changes no output.
bool overflow_is_harmless(Checker *c, const Span *span);

// poles.c
// Whether all that fails is a NaN or an infinity that the span's own roundings lead to.
bool explain_by_pole(Checker *c, Span *span, Judgement *judgement);

// weak_totals.c

typedef enum Agreement { AGREES_NOT, AGREES_NEARLY, AGREES_FULLY } Agreement;

// How far the capture is what totals give that are kept in a 16-bit dtype.
Agreement explain_by_weak_totals(Checker *c, Span *span, Judgement *judgement);

// precision.c
// Whether the error is the noise of arithmetic in a narrower dtype; or with some number of bits.
bool explain_by_precision(Checker *c, Span *span, Judgement *judgement);
bool explain_by_effective_bits(Checker *c, Span *span, Judgement *judgement);
