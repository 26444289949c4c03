// Enters each verdict among the judgements, and follows the findings downstream.
#include "judge/blame/blame.h"

void follow_findings(Blamer *b, const Node *node)
{
    const Value *upstream = NULL, *non_finite_from = NULL;
    EACH_OPERAND (operand, node) {
        const Standing *standing = standing_of(b->replayer, operand);
        upstream = upstream ? upstream : standing->upstream;
        non_finite_from = non_finite_from ? non_finite_from : standing->non_finite_from;
    }
    EACH_RESULT (result, node) {
        standing_of(b->replayer, result)->upstream = upstream;
        standing_of(b->replayer, result)->non_finite_from = non_finite_from;
    }
}

// Its other elements can then be trusted, and what goes wrong with them is a finding of its own.
static bool is_off_only_where_not_finite(const Judgement *j)
{
    const Score *tally = &j->tally;
    return (tally->failed || tally->undecided_agreeing) && !tally->undecided &&
           tally->failed == failed_non_finite(tally);
}

static void follow_verdict(Blame *blame, Standing *standing, const Judgement *j)
{
    const Value *fault = verdict_is_finding(j->verdict) ? j->value : j->origin;
    if (j->verdict == VERDICT_UNCHECKED && is_only_near(j->key) && j->tally.failed) {
        standing->captured = NULL; // it may be another value
    } else if (fault && !shapes_equal(&j->captured.shape, &j->expected)) {
        // Nothing can be computed from it. What then fails from our own value is inherited.
        blame->in_span_of = standing->upstream = fault;
        standing->captured = NULL;
    } else {
        blame->in_span_of = NULL;
        standing->upstream = standing->upstream || !is_off_only_where_not_finite(j) ? fault : NULL;
        standing->non_finite_from =
            fault && (j->tally.captured_nan || j->tally.captured_infinite) ? fault : NULL;
    }
}

void enter_judgement(Blamer *b, Judgement j)
{
    const Value *value = j.value;
    Standing *standing = standing_of(b->replayer, value);
    judge_dtype(b, &j);
    vouch_for_span(b, &j);
    j.is_rounded_copy = standing->traits.copy.bits;
    j.is_constant = standing->traits.constant;
    if (verdict_is_finding(j.verdict))
        locate_finding(b->replayer->arena, &j);
    // A weight is listed only if it is not the model's.
    if (value->producer || verdict_is_finding(j.verdict) || (value->folded && j.reason))
        PUSH(b->replayer->arena, *b->judgements, j);
    const Standing before = *standing;
    follow_verdict(blame_of(b, value), standing, &j);
    follow_replica(b, &j, &before);
}
