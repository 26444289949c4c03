// An overflow is a finding, unless it does no harm. One that gives minus infinity in a mask is
// excused at first, and followed to its softmax. It is a finding after all if it helps to empty a
// row there.
#include "judge/blame/blame.h"

// Keeps the finding aside, until the softmax shows whether it matters.
static void excuse(Blamer *b, const Span *span, const Judgement *j)
{
    // Wrong numbers upstream may be what does not fit, and they are a finding already.
    if (span->standing->upstream)
        return;
    Judgement *finding = arena_copy(b->replayer->arena, j, sizeof *j);
    list_span(span, finding);
    blame_of(b, j->value)->excused = finding;
    b->is_excused[j->value->id] = true;
}

bool judge_overflow(Blamer *b, Span *span, Judgement *j)
{
    TrialResult fit;
    j->cause = cause_from_range(span, j, &fit);
    if (!j->cause.kind)
        return false;
    j->verdict = VERDICT_OVERFLOW;
    if (span->standing->only_masks && j->tally.failed == j->tally.failed_minus_infinity &&
        !j->tally.undecided) {
        excuse(b, span, j);
    } else if (overflow_is_harmless(span)) {
        j->tally = fit.score;
        j->resolution = fit.resolution;
    } else {
        return true;
    }
    j->verdict = VERDICT_OK;
    j->cause = (Cause){0};
    j->score = sqrt(fit.score.worst_squared);
    return true;
}

// Negative if the softmax cannot be computed.
static int64_t empty_rows(Blamer *b, const Node *softmax, bool with_overflow)
{
    Span span = span_find(b->replayer, node_result(softmax), with_overflow ? NULL : b->is_excused);
    Rules rules = span.rules;
    rules.counts_empty_rows = true;
    rules.limited_range = with_overflow;
    int64_t rows = span_observe(&span, rules) ? span.seen.empty_rows : -1;
    span_free(&span);
    return rows;
}

static void settle_excused(Blamer *b, const Node *softmax, const Value *mask)
{
    const Judgement *finding = blame_of(b, mask)->excused;
    int64_t rows = empty_rows(b, softmax, true);
    // A row that is empty with no overflow is the graph's own doing.
    if (rows == 0 || (rows > 0 && rows <= empty_rows(b, softmax, false)))
        return;
    Standing *standing = standing_of(b->replayer, mask);
    EACH (j, *b->judgements)
        if (j->value == finding->value && rows > 0 && !b->pace->has_stopped) {
            Judgement passing = *j;
            *j = *finding;
            j->key = passing.key;
            j->drift = passing.drift;
            standing->upstream = standing->non_finite_from = finding->value;
        } else if (j->value == finding->value && j->verdict == VERDICT_OK) {
            j->verdict = VERDICT_UNCHECKED;
            j->reason = "it overflows to minus infinity, and the softmax that it masks cannot be "
                        "computed";
        }
}

void follow_excused_overflow(Blamer *b, const Node *node)
{
    if (!node_has_marked_use(node, b->is_excused) || !node_result(node))
        return;
    const Value *mask = masking_operand(node);
    if (mask && b->is_excused[mask->id]) {
        settle_excused(b, node, mask);
        return;
    }
    values_mark(&node->outputs, b->is_excused);
    EACH_RESULT (result, node)
        EACH_OPERAND (operand, node)
            if (!blame_of(b, result)->excused)
                blame_of(b, result)->excused = blame_of(b, operand)->excused;
}
