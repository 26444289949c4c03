// A value that fails with our own answer at each tie, and may pass with the engine's.
#include "judge/score/budget.h"
#include "runtime/ops/operators.h"
#include "runtime/tensor/noise.h"

static const View *captured_result(void *checker, const Node *node)
{
    const Value *last = node->outputs.count ? node->outputs.items[node->outputs.count - 1] : NULL;
    const Data *captured = last ? standing_of(checker, last)->captured : NULL;
    return captured && data_is_readable(captured) ? &captured->view : NULL;
}

void ties_start(Checker *c)
{
    c->ties_shown = ties_shown(&c->walk.arena, c->model, c->walk.is_scored);
    c->tie_memory.arena = &c->walk.arena;
    c->walk.known_results = c->replay.known_results = (KnownResults){captured_result, c};
}

// Whatever `empty` gave is an allowed answer, if it has the right shape.
static void take_undefined(Checker *c, const Node *node)
{
    const Value *result = node_has_trait(node, TRAIT_UNDEFINED) ? node_result(node) : NULL;
    const Data *captured = result ? standing_of(c, result)->captured : NULL;
    const Held *own = result ? c->walk.held[result->id] : NULL;
    if (own && captured && data_is_readable(captured) &&
        shapes_equal(&captured->view.shape, &own->value.view.shape))
        frame_bind(&c->walk, result, &captured->view, held_type(own).dtype);
}

Outcome execute_with_ties(Checker *c, const Node *node, Error *error)
{
    c->walk.rules.settles_steps = ties_are_shown_at(node, c->ties_shown);
    Outcome outcome = frame_execute(&c->walk, node, error);
    EACH (output, node->outputs)
        if (*output)
            standing_of(c, *output)->lowerings = c->walk.seen.lowerings;
    take_undefined(c, node);
    return outcome;
}

typedef struct Inquiry {
    Checker *c;
    const Value *value;
    const Leeway *leeway;
    const bool *recomputed; // by value id: though it is captured. May be NULL
} Inquiry;

static bool starts_from(void *context, const Value *value)
{
    const Inquiry *q = context;
    return standing_of(q->c, value)->captured && !(q->recomputed && q->recomputed[value->id]);
}

static void bind_source(void *context, Value **use)
{
    const Inquiry *q = context;
    if (starts_from(context, *use))
        bind_captured(q->c, &q->c->replay, *use);
}

static void bind_sources(void *context, const Node *node)
{
    node_each_use(node, bind_source, context);
}

static void measure(void *context, Held **slot)
{
    const Inquiry *q = context;
    const Held *held = q->c->replay.held[q->value->id];
    if (!held)
        return;
    Trial trial;
    trial_begin(&trial, q->c, &q->c->replay, q->value);
    if (trial.done)
        allow_non_finite(&trial, q->leeway);
    Eval *e = &trial.eval;
    Held measured = held_computed(
        e, t_with(e, &(Tensor){.dtype = held->traits.dtype}, trial.exact, trial.variance));
    held_assign(slot, eval_failed(e) ? NULL : &measured);
    trial_end(&trial, q->c, NULL);
}

static TieAnswer search_among(Inquiry *q, Arena *arena, Nodes nodes, bool only_guesses)
{
    Checker *c = q->c;
    TieProblem problem = {.frame = &c->replay,
                          .nodes = nodes,
                          .value = q->value,
                          .observed = standing_of(c, q->value)->captured->view,
                          .shown = c->ties_shown,
                          .only_guesses = only_guesses,
                          .memory = &c->tie_memory,
                          .context = q,
                          .bind = bind_sources,
                          .measure = measure};
    return ties_search(&problem, arena);
}

// What an order that is not captured reaches, as far as `last`.
static const bool *reached_by(const Checker *c, Arena *arena, const Nodes *ordering,
                              const Value *last)
{
    bool *reached = NEW_ARRAY(arena, bool, c->model->value_count);
    EACH (node, *ordering)
        EACH (output, (*node)->outputs)
            if (*output && !standing_of(c, *output)->captured)
                reached[(*output)->id] = true;
    for (size_t place = 0; place < c->tracer.places[last->id]; place++)
        if (node_has_marked_use(c->model->graph->nodes.items[place], reached))
            values_mark(&c->model->graph->nodes.items[place]->outputs, reached);
    return reached;
}

// A value that was captured between an order and its undoing is in the engine's order, and so ties
// the rest of the span to that. Computed from before the order, the span is free of it.
static TieAnswer search_from_before(Inquiry q, Span *span, const Nodes *ordering)
{
    Checker *c = q.c;
    q.recomputed = reached_by(c, &span->arena, ordering, q.value);
    Ancestry longer = tracer_find(&c->tracer, &span->arena, q.value, starts_from, &q);
    EACH (value, longer.values)
        if (*value != q.value && standing_of(c, *value)->captured && q.recomputed[(*value)->id] &&
            blame_of(c, *value)->upstream)
            span->hides_order = blame_of(c, *value)->upstream;
    if (span->hides_order || longer.nodes.count == span->nodes.count)
        return (TieAnswer){TIES_OPEN};
    TieAnswer answer = search_among(&q, &span->arena, longer.nodes, false);
    frame_drop_nodes(&c->replay, &longer.nodes);
    return answer;
}

static bool passes_as(Checker *c, const Value *value, const Held *result)
{
    Trial trial;
    frame_share(&c->replay, value, result);
    trial_begin(&trial, c, &c->replay, value);
    bool passes = trial_score(&trial) && !trial_fails(&trial);
    trial_end(&trial, c, NULL);
    return passes;
}

// To take another answer at a tie is healthy and common, so the likely ones are tried first, and
// without the costly terms of the budget.
static TieAnswer search_likely_first(Inquiry *q, Span *span)
{
    Checker *c = q->c;
    bool is_thorough = c->replay.rules.thorough;
    c->replay.rules.thorough = false;
    TieAnswer guess = search_among(q, &span->arena, span->nodes, true);
    frame_drop_nodes(&c->replay, &span->nodes);
    c->replay.rules.thorough = is_thorough;
    if (guess.outcome == TIES_FIT && passes_as(c, q->value, guess.result))
        return guess;
    held_assign(&guess.result, NULL);
    return guess.ordering.count ? search_from_before(*q, span, &guess.ordering)
                                : (TieAnswer){TIES_OPEN};
}

bool span_may_have_tie(const Checker *c, const Span *span)
{
    EACH (value, span->values)
        if (standing_of(c, *value)->lowerings & (1U << LOWERING_ORDER | 1U << LOWERING_STEP))
            return true;
    return false;
}

void trial_with_ties(Trial *trial, Checker *c, Span *span, Rules rules)
{
    if (span->leeway.reruns[0]) { // it has passed with them, and they had their own answers
        trial_replay(trial, c, span, rules);
        return;
    }
    Inquiry inquiry = {c, span->value, &span->leeway};
    c->replay.rules = rules;
    c->replay.seen = (Observations){0};
    TieAnswer answer =
        span_may_have_tie(c, span) ? search_likely_first(&inquiry, span) : (TieAnswer){TIES_OPEN};
    if (answer.outcome == TIES_OPEN || answer.outcome == TIES_ABSENT) {
        held_assign(&answer.result, NULL);
        answer = search_among(&inquiry, &span->arena, span->nodes, false);
    }
    span->lowerings = c->replay.seen.lowerings;
    span->narrow = c->replay.seen.narrow;
    span->terms = c->replay.seen.terms;
    if (answer.outcome != TIES_ABSENT)
        frame_share(&c->replay, span->value, answer.result);
    held_assign(&answer.result, NULL);
    span->settles_steps = answer.outcome == TIES_REFUTED && !answer.ordering.count;
    trial_begin(trial, c, &c->replay, span->value);
    span->terms |= trial->eval.terms;
    trial->needs_margin = span->needs_margin;
    if (trial->done && answer.outcome == TIES_ABSENT)
        allow_non_finite(trial, &span->leeway);
    if (eval_failed(&trial->eval) && answer.error.failed)
        trial->eval.record.error = answer.error;
}
