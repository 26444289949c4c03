// Whether a value that fails is only the echo of an earlier finding.
//
// It can be if the two spans share a value that the capture lacks, as the fault may lie there. But
// sharing is not enough where the capture shows the shared value to be right: another value that is
// computed from it has passed, or each of the two has a cause of its own. Otherwise an uncaptured
// residual stream would hide every fault after the first.
#include "judge/blame/blame.h"

// A fault in a shared value shows more in one reader than in another, but seldom by this much.
#define TIMES_AS_PLAIN 16.0

enum { MOST_NODES_FOR_A_CAUSE = 16 }; // every echo of a fault pays for this search

static bool is_captured_or_vouched_for(void *checker, const Value *value)
{
    const Standing *standing = standing_of(checker, value);
    return standing->captured || standing->is_vouched_for;
}

// Each value is vouched for once, so time and memory stay linear in the graph.
void vouch_for_span(Checker *c, const Judgement *j)
{
    if (j->verdict != VERDICT_OK || !j->value->producer || !j->tally.summed || j->ruling ||
        whole_of_part(j->value))
        return;
    Ancestry span =
        tracer_find(&c->tracer, &c->walk.arena, j->value, is_captured_or_vouched_for, c);
    EACH (value, span.values) {
        standing_of(c, *value)->is_vouched_for = true;
        standing_of(c, *value)->resolution = j->resolution;
    }
}

const Value *earlier_finding(const Checker *c, const Span *span, const Judgement *j)
{
    double error = score_relative_error(&j->tally);
    EACH (value, span->values) {
        const Standing *standing = standing_of(c, *value);
        if (standing->blamed &&
            !(standing->is_vouched_for && error > TIMES_AS_PLAIN * standing->resolution))
            return standing->blamed;
    }
    return NULL;
}

// The others only describe an error, which one fault can give another look in each reader.
static bool reproduces_capture(const Cause *cause)
{
    return cause->kind == CAUSE_APPROXIMATION || cause->kind == CAUSE_ATTRIBUTE ||
           cause->kind == CAUSE_OPERAND || cause->kind == CAUSE_ROUNDING;
}

static const Cause *cause_of(const Checker *c, const Value *finding)
{
    for (size_t i = c->report->values.count; i-- > 0;)
        if (c->report->values.items[i].value == finding)
            return &c->report->values.items[i].cause;
    return NULL;
}

static bool is_in(const Span *span, const Value *value)
{
    EACH (each, span->values)
        if (*each == value)
            return true;
    return false;
}

const Value *finding_that_accounts_for(Checker *c, Span *span, Judgement *j)
{
    const Value *origin = earlier_finding(c, span, j);
    const Cause *first = origin ? cause_of(c, origin) : NULL;
    if (!first || !reproduces_capture(first) || !j->tally.failed)
        return origin;
    if (first->at)
        return is_in(span, first->at) ? origin : NULL;
    if (span->nodes.count > MOST_NODES_FOR_A_CAUSE)
        return origin;
    Cause own = cause_in_span(c, span);
    if (!reproduces_capture(&own) || same(own.text, first->text) ||
        (own.at && standing_of(c, own.at)->blamed))
        return origin;
    j->cause = own;
    return NULL;
}
