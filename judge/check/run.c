// The order in which the run's causes are tried, and what becomes of the cause that a finding had.
//
// What reproduces the capture comes first, then what the capture has recorded, and last a fit of
// other weights, which would also fit many a faulty kernel. Any small error passes for fewer bits,
// so that cause gives way. Another that reproduces the capture is kept beside the run's.
#include "judge/check/run.h"

enum { MOST_ELEMENTS = 1 << 25 }; // of which the exact values and the budget are kept whole

Held *exact_value_of(Span *span, bool with_budget)
{
    if (shape_count(&span->standing->captured->view.shape) > MOST_ELEMENTS)
        return NULL;
    Rules rules = span->rules;
    rules.thorough = with_budget;
    span->replayer->frame.drops_noise = !with_budget;
    Trial trial;
    trial_replay(&trial, span, rules);
    Held *exact = trial.done ? trial_take_exact(&trial, DTYPE_F64) : NULL;
    if (!trial.done)
        trial_end(&trial);
    span->replayer->frame.drops_noise = false;
    return exact;
}

static bool is_learnt(const Value *value)
{
    const Data *data = value->data;
    return data && data_is_readable(data) && dtype_is_float(data->view.dtype) &&
           shape_count(&data->view.shape) > 1;
}

static void find_sources(Suspect *s)
{
    Span *span = &s->span;
    Map seen = {0};
    EACH (node, span->nodes)
        EACH_OPERAND (operand, *node) {
            bool is_captured = captured_view(standing_of(span->replayer, operand)) != NULL;
            if (!is_captured && !is_learnt(operand))
                continue;
            bool *is_seen = map_get_or_new_at(&span->arena, &seen, operand->id, sizeof(bool));
            Values *kind = is_captured ? &s->sources : &s->weights;
            if (!*is_seen)
                PUSH(&span->arena, *kind, operand);
            *is_seen = true;
        }
}

static Cause cause_in_run(Inquiry *inquiry, Suspect *s)
{
    Cause had = s->finding->cause, cause = cause_from_other_step(inquiry, s);
    bool is_open = !cause_reproduces(had) || had.kind == CAUSE_PRECISION;
    bool may_be_weights =
        !had.kind || had.kind == CAUSE_PRECISION || (had.kind == CAUSE_OPERAND && had.is_pattern);
    cause = cause.kind ? cause : cause_from_dropout(inquiry, s);
    cause = cause.kind ? cause : cause_from_checksums(inquiry, s);
    cause = cause.kind || !is_open ? cause : cause_from_other_value(inquiry, s);
    cause = cause.kind || !is_open ? cause : cause_from_training_mode(inquiry, s);
    return cause.kind || !may_be_weights || checksums_agree(inquiry, s)
               ? cause
               : cause_from_other_weights(inquiry, s);
}

void explain_by_run(Inquiry *inquiry, Judgement *j)
{
    Replayer *replayer = inquiry->replayer;
    if ((j->verdict != VERDICT_WRONG && j->verdict != VERDICT_IMPRECISE) || j->ruling ||
        j->cause.kind == CAUSE_RUN || !j->value->producer || !j->tally.unequal ||
        j->wrong_ranks.count || !captured_view(standing_of(replayer, j->value)) ||
        !shapes_equal(&j->expected, &j->captured.shape) || backend_failed(replayer->device))
        return;
    Suspect s = {span_find(replayer, j->value, NULL), j};
    find_sources(&s);
    Cause cause = cause_in_run(inquiry, &s);
    span_free(&s.span);
    if (!cause.kind)
        return;
    // A table that was generated with another constant is a changed weight too.
    Cause other = j->cause;
    if (other.kind == CAUSE_ATTRIBUTE && cause_reproduces(other) && cause.kind == CAUSE_RUN &&
        standing_of(replayer, j->value)->lowerings & 1U << LOWERING_FUNCTION) {
        other = cause;
        cause = j->cause;
    }
    if (cause_reproduces(other) && other.kind != CAUSE_PRECISION)
        cause.text =
            arena_format(replayer->arena, "%s This fits as well: %s", cause.text, other.text);
    j->cause = cause;
    j->verdict = VERDICT_WRONG;
}

bool is_of_mode_or_step(const Cause *cause)
{
    return cause->kind &&
           (ends_with(cause->text, CALL_EVAL) || ends_with(cause->text, LOOK_FOR_A_BUFFER));
}

void inquiry_close(Inquiry *inquiry)
{
    withdraw_lost_bits(inquiry);
    arena_free(&inquiry->arena);
}
