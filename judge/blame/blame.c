// Enters each verdict in the report, and follows the findings downstream.
#include "judge/blame/blame.h"
#include "judge/explain/explain.h"
#include "judge/score/drift.h"

typedef struct Following {
    const Checker *c;
    const Value *upstream, *non_finite_from;
} Following;

static void follow_operand(void *context, Value **use)
{
    Following *found = context;
    const Blame *operand = blame_of(found->c, *use);
    found->upstream = found->upstream ? found->upstream : operand->upstream;
    found->non_finite_from =
        found->non_finite_from ? found->non_finite_from : operand->non_finite_from;
}

void blame_follow(Checker *c, const Node *node)
{
    Following found = {c};
    node_each_use(node, follow_operand, &found);
    EACH (output, node->outputs)
        if (*output) {
            blame_of(c, *output)->upstream = found.upstream;
            blame_of(c, *output)->non_finite_from = found.non_finite_from;
        }
}

// Its other elements can then be trusted, and what goes wrong with them is a finding of its own.
static bool is_off_only_where_not_finite(const Judgement *j)
{
    const Score *tally = &j->tally;
    return (tally->failed || tally->undecided_agreeing) && !tally->undecided &&
           tally->failed ==
               tally->failed_nan + tally->failed_plus_infinity + tally->failed_minus_infinity;
}

static Onward follow_verdict(Blame *blame, const Judgement *j)
{
    if (j->verdict == VERDICT_UNCHECKED && j->key->way == WAY_CONTENT && j->tally.failed)
        return ONWARD_FROM_OWN_VALUE;
    const Value *fault = verdict_is_finding(j->verdict) ? j->value : j->origin;
    if (fault && !shapes_equal(&j->captured.shape, &j->expected)) {
        // Nothing can be computed from it. What then fails from our own value is inherited.
        blame->in_span_of = blame->upstream = fault;
        return ONWARD_FROM_OWN_VALUE;
    }
    blame->in_span_of = NULL;
    blame->upstream = blame->upstream || !is_off_only_where_not_finite(j) ? fault : NULL;
    blame->non_finite_from =
        fault && (j->tally.captured_nan || j->tally.captured_infinite) ? fault : NULL;
    return ONWARD_FROM_CAPTURE;
}

Onward blame_value(Checker *c, const Measurement *measurement)
{
    const Value *value = measurement->judgement.value;
    const Standing *standing = standing_of(c, value);
    Judgement j = judge_value(c, measurement);
    portray_finding(c, &j);
    judge_dtype(c, &j);
    vouch_for_span(c, &j);
    j.is_rounded_copy = standing->traits.copy.bits;
    j.is_constant = standing->traits.constant;
    j.drift = c->options.drift && value->producer ? drift_of(c, value) : NAN;
    // A weight is listed only if it is not the model's.
    if (value->producer || verdict_is_finding(j.verdict) || (value->folded && j.reason))
        PUSH(&c->report->arena, c->report->values, j);
    return follow_verdict(blame_of(c, value), &j);
}
