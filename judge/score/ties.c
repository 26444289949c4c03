// A value that fails with our own answer at each tie, and may pass with the engine's.
#include "judge/score/budget.h"
#include "judge/ties/search.h"

static void bind_sources(void *context, const Node *node)
{
    EACH_USE (use, node)
        span_bind_source(context, use);
}

static void measure(void *context, Held **slot)
{
    const Span *span = context;
    const Held *held = span->replayer->frame.held[span->value->id];
    if (!held)
        return;
    Trial trial;
    trial_begin(&trial, span->replayer->standings, &span->replayer->frame, span->value);
    if (trial.done)
        allow_non_finite(&trial, &span->leeway);
    held_assign(slot, NULL);
    *slot = trial_take_exact(&trial, held->traits.dtype);
}

static TieAnswer search_among(Span *span, bool only_guesses)
{
    TieProblem problem = {.frame = &span->replayer->frame,
                          .nodes = span->nodes,
                          .value = span->value,
                          .observed = span->standing->captured->view,
                          .shown = span->replayer->ties_shown,
                          .only_guesses = only_guesses,
                          .memory = &span->replayer->tie_memory,
                          .context = span,
                          .bind = bind_sources,
                          .measure = measure};
    return ties_search(&problem, &span->arena);
}

// What an order that is not captured reaches, as far as the span's value.
static const bool *reached_by(Span *span, const Nodes *ordering)
{
    const Model *model = span->replayer->frame.model;
    bool *reached = NEW_ARRAY(&span->arena, bool, model->value_count);
    EACH (node, *ordering)
        EACH_RESULT (result, *node)
            if (!standing_of(span->replayer, result)->captured)
                reached[result->id] = true;
    for (size_t place = 0; place < span->replayer->tracer.places[span->value->id]; place++)
        if (node_has_marked_use(model->graph->nodes.items[place], reached))
            values_mark(&model->graph->nodes.items[place]->outputs, reached);
    return reached;
}

// A value that was captured between an order and its undoing is in the engine's order, and so ties
// the rest of the span to that. Computed from before the order, the span is free of it.
static TieAnswer search_from_before(Span *span, const Nodes *ordering)
{
    Span longer = span_find(span->replayer, span->value, reached_by(span, ordering));
    longer.leeway = span->leeway; // borrowed
    EACH (value, longer.values) {
        const Standing *standing = standing_of(span->replayer, *value);
        if (*value != span->value && standing->captured && standing->upstream)
            span->hides_order = standing->upstream;
    }
    TieAnswer answer = {TIES_OPEN};
    if (!span->hides_order && longer.nodes.count != span->nodes.count) {
        answer = search_among(&longer, false);
        frame_drop_nodes(&span->replayer->frame, &longer.nodes);
    }
    arena_free(&longer.arena);
    return answer;
}

// To take another answer at a tie is healthy and common, so the likely ones are tried first, and
// without the costly terms of the budget.
static TieAnswer search_likely_first(Span *span)
{
    Frame *frame = &span->replayer->frame;
    bool is_thorough = frame->rules.thorough;
    frame->rules.thorough = false;
    TieAnswer guess = search_among(span, true);
    frame_drop_nodes(frame, &span->nodes);
    frame->rules.thorough = is_thorough;
    if (guess.outcome == TIES_FIT) {
        Trial trial;
        frame_share(frame, span->value, guess.result);
        trial_begin(&trial, span->replayer->standings, frame, span->value);
        if (trial_finish(&trial).clears)
            return guess;
    }
    held_assign(&guess.result, NULL);
    return guess.ordering.count ? search_from_before(span, &guess.ordering)
                                : (TieAnswer){TIES_OPEN};
}

bool span_may_have_tie(const Span *span)
{
    EACH (value, span->values)
        if (standing_of(span->replayer, *value)->lowerings &
            (1U << LOWERING_ORDER | 1U << LOWERING_STEP))
            return true;
    return false;
}

void trial_with_ties(Trial *trial, Span *span, Rules rules)
{
    if (span->leeway.reruns[0]) { // it has passed with them, and they had their own answers
        trial_replay(trial, span, rules);
        return;
    }
    Frame *frame = &span->replayer->frame;
    frame->rules = rules;
    frame->seen = (Observations){0};
    TieAnswer answer = span_may_have_tie(span) ? search_likely_first(span) : (TieAnswer){TIES_OPEN};
    if (answer.outcome == TIES_OPEN || answer.outcome == TIES_ABSENT) {
        held_assign(&answer.result, NULL);
        answer = search_among(span, false);
    }
    span->seen = frame->seen;
    if (answer.outcome != TIES_ABSENT)
        frame_share(frame, span->value, answer.result);
    held_assign(&answer.result, NULL);
    span->settles_steps = answer.outcome == TIES_REFUTED && !answer.ordering.count;
    trial_of_replay(trial, span);
    if (trial->done && answer.outcome == TIES_ABSENT)
        allow_non_finite(trial, &span->leeway);
    if (eval_failed(&trial->eval) && answer.error.failed)
        trial->eval.record.error = answer.error;
}
