// From a value's measurement to its verdict.
//
// A measurement has only the cheap terms of the budget, which nearly all values pass. One that
// fails is computed again with the full budget, and then with each further thing that a correct
// kernel may do. If it still fails, and no earlier finding accounts for it, it is a finding, and
// the search for a cause gets its span. A pass that proves nothing is `unchecked`, and never `ok`.
#include "ir/schema/schema.h"
#include "judge/blame/blame.h"
#include "judge/explain/idioms.h"

enum { MOST_NEXT = 4 };

// Large elements decide the resolution, so the others are counted too. Of normally distributed
// ones, this share is smaller than its budget at RESOLUTION_LIMIT.
#define SWAMPED_SHARE_LIMIT 0.4

static void set_verdict(Judgement *j, Verdict verdict, const char *reason)
{
    j->verdict = verdict;
    j->reason = reason;
    j->cause = (Cause){0};
}

void set_inherited(Judgement *j, const Value *origin)
{
    set_verdict(j, VERDICT_INHERITED, NULL);
    j->origin = origin;
}

static bool is_too_loose(const Judgement *j)
{
    const Score *tally = &j->tally;
    return j->resolution > RESOLUTION_LIMIT ||
           (tally->unequal && (double)tally->swamped > SWAMPED_SHARE_LIMIT * (double)tally->summed);
}

// No element is beyond its budget, which is not yet to say that the value is right.
static void judge_passing(const Standing *standing, Judgement *j)
{
    const Value *non_finite_from = standing->non_finite_from;
    j->verdict = VERDICT_OK;
    if (non_finite_from && (j->tally.undecided || j->tally.undecided_agreeing)) {
        set_inherited(j, non_finite_from);
    } else if (standing->lost_constant && j->tally.vanished) {
        j->verdict = VERDICT_OVERFLOW;
        j->cause = (Cause){
            CAUSE_OVERFLOW,
            "A constant that is not zero rounds to zero in this dtype, and so has no effect. "
            "Compute this step in f32, or use a constant that the dtype can hold."};
    } else if (j->tally.undecided) {
        set_verdict(j, VERDICT_UNCHECKED,
                    "some elements hang on a tie, are left undefined, or lie where the budget "
                    "has no bound");
    } else if (is_too_loose(j)) {
        set_verdict(j, VERDICT_UNCHECKED,
                    "the budget is too loose to show an error; capture values nearer to it, "
                    "or in a wider dtype");
    }
}

// A failure is left unexplained.
static void judge_replayed(Span *span, Judgement *j, Rules rules)
{
    Trial trial;
    trial_with_ties(&trial, span, rules);
    if (!eval_failed(&trial.eval))
        j->expected = trial.exact->shape;
    set_verdict(j, VERDICT_WRONG, NULL);
    if (trial_score(&trial))
        record_trial(span->replayer->standings, j, &trial);

    if (eval_failed(&trial.eval))
        set_verdict(j, VERDICT_UNCHECKED,
                    arena_format(span->replayer->arena,
                                 "its full budget could not be worked out: %s",
                                 trial.eval.record.error.text));
    else if (trial.done && !trial_fails(&trial))
        judge_passing(span->standing, j);
    trial_end(&trial);
}

void judge_with_full_budget(Span *span, Judgement *j)
{
    Rules rules = span->rules;
    rules.thorough = true;
    double first_score = j->score;
    span_forget_leeway(span);
    // A large value that fails among its worst elements keeps the tally of the tight budget.
    // Another answer at a tie could clear those elements, and the search for that needs the whole.
    if (j->tally.failed && !j->tally.undecided && !span_may_have_tie(span) &&
        sample_fails(span, j, rules))
        set_verdict(j, VERDICT_WRONG, NULL);
    else
        judge_replayed(span, j, rules);
    if (follow_non_finite(span, j)) {
        bool has_failed = j->verdict == VERDICT_WRONG;
        judge_replayed(span, j, rules);
        if (j->verdict == VERDICT_WRONG && !has_failed && isinf(j->score))
            j->cause = (Cause){
                CAUSE_APPROXIMATION,
                "It gives numbers where a NaN or an infinity among its inputs must reach the "
                "result, and so hides that. Look for a maximum, a clamp or a test of an empty "
                "row that drops it."};
    }
    if (j->verdict == VERDICT_WRONG && !j->cause.kind &&
        (clears_with_terms(span, j, &rules) ||
         (!span->settles_steps && clears_with_shared_error(span, j, &rules))))
        judge_replayed(span, j, rules);
    note_terms(span->replayer->arena, j, rules.terms & ~span->rules.terms);
    if (span->leeway.reruns[0])
        PUSH(span->replayer->arena, j->terms, "shared_error");
    if (!j->terms.count && j->score < first_score)
        PUSH(span->replayer->arena, j->terms, "second_order");
    if (j->verdict == VERDICT_OK && span->leeway.is_too_wide)
        set_verdict(j, VERDICT_UNCHECKED,
                    "its error may be one rounding that all of a product's terms share, or a "
                    "fault; capture the product's operands");
}

static void judge_thoroughly(Blamer *b, Span *span, Judgement *j)
{
    judge_with_full_budget(span, j);
    const Value *origin = j->verdict == VERDICT_WRONG       ? finding_that_accounts_for(b, span, j)
                          : j->verdict == VERDICT_UNCHECKED ? span->hides_order
                                                            : NULL;
    if (origin)
        set_inherited(j, origin);
}

// A finding is made on the CPU, whatever device came upon it. The two may differ over one that is
// near the limit. A device that was far out cannot be trusted with what it passed, either.
static void judge_failure(Blamer *b, Span *span, Judgement *j)
{
    const Backend *device = b->replayer->device;
    b->replayer->frame.backend = device;
    judge_thoroughly(b, span, j);
    b->replayer->frame.backend = backend_host(device);
    if (!device->host || !verdict_is_finding(j->verdict) || backend_failed(device))
        return;
    double score_on_device = j->score;
    judge_thoroughly(b, span, j);
    if (j->verdict == VERDICT_OK && !(score_on_device <= j->score + SCORE_LIMIT / 2))
        error_set(&device->status->failure, "it finds '%s' wrong, and the CPU does not",
                  j->value->name);
}

// A score that was reached without all of the budget is only an upper bound. One that is near the
// threshold is worked out in full, so that it says how near the value came to being a finding.
static void settle_close_call(Blamer *b, Judgement *j)
{
    if (j->verdict != VERDICT_OK || j->ruling || !is_close_call(&j->tally))
        return;
    Span span = span_find(b->replayer, j->value, NULL);
    span.needs_margin = true;
    Judgement full = *j;
    memset(&full.terms, 0, sizeof full.terms); // a list of its own
    b->replayer->frame.backend = b->replayer->device;
    judge_with_full_budget(&span, &full);
    b->replayer->frame.backend = backend_host(b->replayer->device);
    span_free(&span);
    if (full.verdict == VERDICT_UNCHECKED || is_too_loose(&full) || !(full.score < j->score))
        return;
    full.verdict = VERDICT_OK;
    full.cause = j->cause;
    *j = full;
}

void judge_by_cause(Blamer *b, Span *span, Judgement *j)
{
    j->cause = cause_of_finding(span, j, &b->precedents);
    j->verdict = j->cause.kind == CAUSE_PRECISION ? VERDICT_IMPRECISE : VERDICT_WRONG;
}

static void explain(Blamer *b, Span *span, Judgement *j)
{
    if (j->verdict == VERDICT_WRONG && !j->cause.kind &&
        shapes_equal(&j->expected, &j->captured.shape)) {
        if (!judge_overflow(b, span, j))
            judge_by_cause(b, span, j);
        else if (j->verdict == VERDICT_OK)
            judge_passing(span->standing, j);
    }
    // Wrong numbers upstream may be what does not fit.
    if (j->verdict == VERDICT_OVERFLOW && span->standing->upstream)
        set_inherited(j, span->standing->upstream);
}

// Spread evenly over those that compute something. Moving elements is seldom what goes wrong.
static void choose_next(Arena *arena, Judgement *j)
{
    Values computing = {0}, moving = {0};
    for (size_t i = 0; i + 1 < j->span.count; i++) {
        Value *value = j->span.items[i];
        Values *kind = node_has_trait(value->producer, TRAIT_MOVES) ? &moving : &computing;
        if (dtype_is_float(value->type.dtype) && node_operand(value->producer, 0))
            PUSH(arena, *kind, value);
    }
    const Values *choices = computing.count ? &computing : &moving;
    size_t count = MIN(choices->count, MOST_NEXT);
    for (size_t i = 1; i <= count; i++)
        PUSH(arena, j->next, choices->items[i * choices->count / count - 1]);
}

void list_span(const Span *span, Judgement *finding)
{
    finding->span.count = 0;
    EACH (value, span->values)
        PUSH(span->replayer->arena, finding->span, *value);
}

// From the last, which is nearest to the finding.
static void name_idioms(Blamer *b, Judgement *j)
{
    const IdiomIndex *index = idioms_of(b->replayer, &b->precedents);
    j->idioms.count = 0;
    if (j->span.count == 1 && idiom_is_one_node(index, j->value))
        return;
    for (size_t i = j->span.count; i-- > 0;) {
        const char *phrase = idiom_phrase(index, j->span.items[i]);
        EACH (known, j->idioms)
            phrase = same(*known, phrase) ? NULL : phrase;
        if (phrase)
            PUSH(b->replayer->arena, j->idioms, phrase);
    }
}

static void mark_span(Blamer *b, const Span *span, Judgement *j)
{
    list_span(span, j);
    EACH (value, span->values)
        blame_of(b, *value)->in_span_of = j->value;
    const Value *named = j->cause.telling ? j->cause.telling : j->cause.at;
    if (named && named != j->value)
        PUSH(b->replayer->arena, j->next, (Value *)named);
    else if (!j->cause.at)
        choose_next(b->replayer->arena, j);
    name_idioms(b, j);
}

static void judge_by_ruling(Blamer *b, Judgement *j)
{
    j->verdict = VERDICT_OK;
    if (j->ruling->passed)
        return;
    Span span = span_find(b->replayer, j->value, NULL);
    const Value *origin = finding_that_accounts_for(b, &span, j),
                *non_finite_from = standing_of(b->replayer, j->value)->non_finite_from;
    origin = origin ? origin : fault_in_other_replicas(b, &span);
    if (origin || (non_finite_from && j->ruling->metrics.non_finite)) {
        set_inherited(j, origin ? origin : non_finite_from);
    } else {
        j->verdict = VERDICT_WRONG;
        mark_span(b, &span, j);
    }
    span_free(&span);
}

static Judgement reach_verdict(Blamer *b, const Measurement *m)
{
    Judgement j = m->judgement;
    const Value *value = j.value;
    const Standing *standing = standing_of(b->replayer, value);
    bool passes = m->passes;
    if (j.ruling) {
        judge_by_ruling(b, &j);
        return j;
    }
    if (passes)
        judge_passing(standing, &j);
    bool is_ok = passes && j.verdict == VERDICT_OK,
         is_biased = is_ok && may_be_biased(b->replayer, &j),
         may_lean = is_ok && may_hide_a_constant(b, &j), is_doubted = is_biased || may_lean;
    // It may be only a NaN or an infinity, and no tie, that leaves an element without a budget.
    bool is_open = passes && j.verdict == VERDICT_UNCHECKED && j.tally.undecided;
    if (!is_open && (j.reason || (passes && !verdict_is_finding(j.verdict) && !is_doubted)))
        return j;

    Span span = span_find(b->replayer, value, NULL);
    RankSources own = take_rank_sources(b, &span, key_rank(j.key));
    if (is_doubted) {
        if (is_biased)
            judge_bias(b, &span, &j);
        if (may_lean && j.verdict == VERDICT_OK)
            judge_constants(b, &span, &j);
    } else {
        judge_failure(b, &span, &j);
        if (!backend_failed(b->replayer->device)) {
            judge_by_ranks(b, &span, &j, &own);
            explain(b, &span, &j);
        }
    }
    put_back_sources(b, &own);
    if (j.verdict == VERDICT_WRONG && is_only_near(standing->key))
        set_verdict(&j, VERDICT_UNCHECKED,
                    "it was matched only by being near, and is beyond the budget: a fault, "
                    "or a value that this graph lacks. --map can say which value it is");
    if (verdict_is_finding(j.verdict) && value->folded && !value->data->noise && m->was_scored)
        set_verdict(&j, VERDICT_UNCHECKED,
                    "it was folded, so the nodes that give its budget are gone; check the "
                    "graph from before that pass");
    if (verdict_is_finding(j.verdict))
        mark_span(b, &span, &j);
    span_free(&span);
    return j;
}

Judgement judge_value(Blamer *b, const Measurement *measurement)
{
    if (!measurement->was_computed)
        return measurement->judgement;
    Judgement j = reach_verdict(b, measurement);
    settle_close_call(b, &j);
    return j;
}
