// Whether a value that fails is only the echo of an earlier finding.
//
// It can be if the two spans share a value that the capture lacks, as the fault may lie there. But
// sharing is no evidence, and an uncaptured residual stream would hide every fault after the first.
// So these are asked in turn, and the first that knows decides:
//
//   1. Has a value that passed, and is computed from the shared one, shown that to be right?
//   2. Do the errors of the two show one fault in the shared value, or rule that out?
//   3. Does the finding's cause lie outside this span, or has each of the two a cause of its own?
//
// The last two compute spans again, and every echo of a fault pays for them. So a span that is too
// long or too large for that is inherited, unless all that it shares is a cast.
#include "judge/blame/blame.h"

// A fault in a shared value shows more in one reader than in another, but seldom by this much.
#define TIMES_AS_PLAIN 16.0

// A search for a cause is hundreds of replays, and following an effect is a dozen for each value.
enum { MOST_NODES_FOR_A_CAUSE = 16, MOST_NODES_FOR_AN_ECHO = 48, MOST_SHARED_VALUES = 4 };

static bool is_captured_or_vouched_for(void *context, const Value *value)
{
    const Blamer *b = context;
    return standing_of(b->replayer, value)->captured || blame_of(b, value)->is_vouched_for;
}

// Each value is vouched for once, so time and memory stay linear in the graph.
void vouch_for_span(Blamer *b, const Judgement *j)
{
    if (j->verdict != VERDICT_OK || !j->value->producer || !j->tally.summed || j->ruling ||
        whole_of_part(j->value))
        return;
    Ancestry span = tracer_find(&b->replayer->tracer, &b->replayer->frame.arena, j->value,
                                is_captured_or_vouched_for, b);
    EACH (value, span.values) {
        blame_of(b, *value)->is_vouched_for = true;
        blame_of(b, *value)->resolution = j->resolution;
    }
}

static const Value *finding_that_may_lie_in(const Blamer *b, const Value *value, const Judgement *j)
{
    const Blame *blame = blame_of(b, value);
    bool is_cleared = blame->is_vouched_for &&
                      score_relative_error(&j->tally) > TIMES_AS_PLAIN * blame->resolution;
    // What is wrong with one rank's replica does not account for another's.
    bool is_of_other_rank = blame->in_span_of == j->value && blame_of(b, j->value)->replicas.count;
    return is_cleared || is_of_other_rank ? NULL : blame->in_span_of;
}

// The others only describe an error, which one fault can give another look in each reader.
static bool reproduces_capture(const Cause *cause)
{
    return cause->kind == CAUSE_APPROXIMATION || cause->kind == CAUSE_ATTRIBUTE ||
           cause->kind == CAUSE_OPERAND || cause->kind == CAUSE_ROUNDING ||
           (cause->kind == CAUSE_RUN && cause->at);
}

static const Judgement *judgement_of(const Blamer *b, const Value *finding)
{
    for (size_t i = b->judgements->count; i-- > 0;)
        if (b->judgements->items[i].value == finding &&
            verdict_is_finding(b->judgements->items[i].verdict))
            return &b->judgements->items[i];
    return NULL;
}

// Of what is captured or stored, with nothing else on the way.
static bool is_only_cast(const Blamer *b, const Value *value)
{
    const Value *operand = moved_by(value->producer);
    return operand && dtype_is_float(operand->type.dtype) && dtype_is_float(value->type.dtype) &&
           operand->type.dtype != value->type.dtype &&
           (!operand->producer || standing_of(b->replayer, operand)->captured ||
            is_only_cast(b, operand));
}

// The values that both spans have, and that a node of only one of them reads.
static Values where_spans_part(Span *a, const Span *b)
{
    Values shared = {0};
    const Span *spans[] = {a, b};
    for (int side = 0; side < 2; side++)
        EACH (value, spans[side]->values) {
            if (values_include(&spans[!side]->values, *value))
                continue;
            EACH_OPERAND (operand, (*value)->producer)
                if (values_include(&a->values, operand) && values_include(&b->values, operand) &&
                    !values_include(&shared, operand))
                    PUSH(&a->arena, shared, operand);
        }
    return shared;
}

static Kinship kinship_by_effect(Blamer *b, const Judgement *finding, Span *span)
{
    // A finding of shape or of dtype, or by a tolerance, has no errors to go by.
    if (!finding->tally.failed || finding->ruling ||
        !standing_of(b->replayer, finding->value)->captured ||
        MAX(finding->span.count, span->values.count) > MOST_NODES_FOR_AN_ECHO)
        return KINSHIP_LIKELY;
    Span earlier = span_find(b->replayer, finding->value, NULL);
    Values shared = where_spans_part(&earlier, span);
    int64_t elements =
        MAX(shape_count(&finding->expected), shape_count(&span->standing->captured->view.shape));
    bool can_follow = shared.count <= MOST_SHARED_VALUES && elements <= MOST_ELEMENTS_FOR_AN_ECHO;
    // With none, it goes on from our own value of one that was set aside.
    Kinship closest = shared.count ? KINSHIP_NONE : KINSHIP_LIKELY;
    for (size_t i = 0; i < shared.count && closest == KINSHIP_NONE; i++) {
        bool is_cast = is_only_cast(b, shared.items[i]);
        Sharing sharing = is_cast ? SHARES_A_CAST : shared.count > 1 ? SHARES_SEVERAL : SHARES_ONE;
        closest = can_follow ? kinship_of(&earlier, span, shared.items[i], sharing)
                  : is_cast  ? KINSHIP_NONE
                             : KINSHIP_UNKNOWN;
    }
    span_free(&earlier);
    return closest;
}

// Gives `j` its cause, if that is what tells them apart.
static bool causes_differ(Blamer *b, const Cause *first, Span *span, Judgement *j)
{
    if (!reproduces_capture(first))
        return false;
    if (first->at)
        return !values_include(&span->values, first->at);
    Cause own = span->nodes.count <= MOST_NODES_FOR_A_CAUSE ? cause_in_span(span, j, &b->precedents)
                                                            : (Cause){0};
    if (!reproduces_capture(&own) || same(own.text, first->text) ||
        (own.at && blame_of(b, own.at)->in_span_of))
        return false;
    j->cause = own;
    return true;
}

// Each finding whose span this one runs through gets its turn.
const Value *finding_that_accounts_for(Blamer *b, Span *span, Judgement *j)
{
    Values tried = {0};
    EACH (value, span->values) {
        Value *origin = (Value *)finding_that_may_lie_in(b, *value, j);
        if (!origin || values_include(&tried, origin))
            continue;
        const Judgement *finding = j->tally.failed && !j->ruling ? judgement_of(b, origin) : NULL;
        Kinship kinship = finding ? kinship_by_effect(b, finding, span) : KINSHIP_SHOWN;
        if (kinship == KINSHIP_SHOWN ||
            (kinship != KINSHIP_NONE && !causes_differ(b, &finding->cause, span, j)))
            return origin;
        PUSH(&span->arena, tried, origin);
    }
    return NULL;
}
