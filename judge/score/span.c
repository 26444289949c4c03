// Spans, and trials of them against the capture.
#include "judge/check/checker.h"
#include "runtime/interpreter/node_rules.h"

#define TYPICAL_SCORE_LIMIT 3.0
// Normal noise takes one element in 500 million so far, and a budget is an upper bound. So a value
// that is further out as a rule lacks a term.
#define CLOSE_CALL (0.75 * SCORE_LIMIT)

enum { MANY_ELEMENTS = 1024 };
enum { SHORT_SPAN = 16 }; // not worth freeing as it goes

void bind_captured(const Checker *c, Frame *frame, const Value *value)
{
    const Standing *standing = standing_of(c, value);
    Held *held = frame_bind(frame, value, &standing->captured->view, standing->traits.dtype);
    held->traits = standing->traits;
    if (standing->key->variance && frame->rules.mode == MODE_BUDGET && !frame->drops_noise)
        held->noise.view = key_variance(standing->key, &standing->captured->view.shape);
    held->kind = dtype_is_complex(value->type.dtype) ? HOLDS_COMPLEX : HOLDS_TENSOR;
    held->spoilt = standing->spoiler != NULL;
}

typedef struct Search {
    Checker *c;
    Span *span;
} Search;

static bool starts_from(void *context, const Value *value)
{
    const Search *search = context;
    const Standing *standing = standing_of(search->c, value);
    return standing->captured && !(search->span->through_excused && standing->excused);
}

Span span_find(Checker *c, const Value *value, bool through_excused)
{
    Span span = {.value = value, .through_excused = through_excused};
    Ancestry found = tracer_find(&c->tracer, &span.arena, value, starts_from, &(Search){c, &span});
    span.nodes = found.nodes;
    span.values = found.values;
    return span;
}

bool span_has_product(const Span *span)
{
    return span->lowerings &
           (1U << LOWERING_MATMUL | 1U << LOWERING_CONVOLUTION | 1U << LOWERING_ATTENTION);
}

void span_forget_leeway(Span *span)
{
    Leeway *leeway = &span->leeway;
    held_assign(&leeway->spread, NULL);
    for (size_t i = 0; i < COUNT_OF(leeway->substituted); i++)
        held_assign(&leeway->substituted[i], NULL);
    for (size_t i = 0; i < COUNT_OF(leeway->reruns); i++)
        held_assign(&leeway->reruns[i], NULL);
    *leeway = (Leeway){0};
}

void span_free(Span *span)
{
    span_forget_leeway(span);
    arena_free(&span->arena);
}

void trial_begin(Trial *trial, const Checker *c, Frame *frame, const Value *value)
{
    *trial = (Trial){.eval = frame_eval(frame)};
    Eval *e = &trial->eval;
    const View *captured = &standing_of(c, value)->captured->view;
    trial->captured = expr_array(&e->record, &(Array){.view = *captured});
    Tensor *x = frame_tensor(frame, e, value);
    // Moving a rounded copy gives that copy, unless one of the two was stored in another format.
    trial->stored = rules_storage_of(&e->rules, value, x->dtype);
    // A part's kernel may not be the one that gave the whole, so each has a rounding of its own.
    bool stored_alike = !whole_of_part(value) && captured->dtype == x->dtype &&
                        trial->stored.bits == format_of(x->dtype).bits;
    trial->exact = x->value;
    trial->variance = t_is_float(x) && (x->noise || !stored_alike) ? t_noise(e, x) : x->noise;
    trial->done = shapes_equal(t_shape(x), &trial->captured->shape) && !eval_failed(e);
    const Key *key = standing_of(c, value)->key;
    if (trial->done && key->variance && t_is_float(x)) {
        Array of_sum = {.view = key_variance(key, &captured->shape)};
        trial->variance = noise_add(e, t_noise(e, x), expr_array(&e->record, &of_sum));
    }
}

bool trial_score(Trial *trial)
{
    trial->done = trial->done && record_score(&trial->eval.record, trial->exact, trial->variance,
                                              trial->captured, &trial->score);
    if (trial->done && trial->slack)
        trial->slack_square_sum =
            trial_total(trial, MAP(&trial->eval.record, FN_MUL, trial->slack, trial->slack));
    return trial->done;
}

// One element of a large tensor can be computed alone, which spares most trials all the others.
static bool fails_at(Trial *trial, int64_t position)
{
    Record *r = &trial->eval.record;
    const Shape *shape = &trial->exact->shape;
    if (!trial->done || !trial->variance || !trial->exact->is_float || !trial->captured->is_float ||
        !record_finds_large(r, shape))
        return false;
    Score score = {.threshold = score_threshold(shape_count(shape))};
    score_real(&score, position, record_element(r, trial->exact, position),
               record_element(r, expr_broadcast(r, trial->variance, shape), position),
               record_element(r, trial->captured, position));
    return score.failed;
}

bool trial_clears(Trial *trial, const Judgement *finding)
{
    return !fails_at(trial, finding->witness.position) && trial_score(trial) && !trial_fails(trial);
}

static void bind_if_captured(void *context, Value **use)
{
    const Search *search = context;
    if (starts_from(context, *use))
        bind_captured(search->c, &search->c->replay, *use);
    if (search->span->substitution)
        substitute_non_finite(search->c, &search->c->replay, search->span->substitution, *use);
}

void span_bind_sources(Checker *c, Span *span)
{
    EACH (node, span->nodes)
        node_each_use(*node, bind_if_captured, &(Search){c, span});
}

static void replay(Checker *c, Span *span, Rules rules)
{
    Arena scratch = {0};
    Graph graph = {.nodes = span->nodes,
                   .outputs = {&span->values.items[span->values.count - 1], 1, 1}};
    const Node **last_uses =
        span->nodes.count > SHORT_SPAN ? graph_last_uses(&scratch, c->model, &graph) : NULL;
    c->replay.rules = rules;
    c->replay.rules.settles_steps = span->settles_steps;
    c->replay.rules.chooser = ties_recall(&c->tie_memory);
    c->replay.seen = (Observations){0};
    EACH (node, span->nodes) {
        node_each_use(*node, bind_if_captured, &(Search){c, span});
        frame_execute(&c->replay, *node, &(Error){0}); // a failure leaves the trial not done
        if (last_uses)
            frame_drop_finished(&c->replay, *node, last_uses);
    }
    span->lowerings = c->replay.seen.lowerings;
    span->narrow = c->replay.seen.narrow;
    span->terms = c->replay.seen.terms;
    arena_free(&scratch);
}

void trial_replay(Trial *trial, Checker *c, Span *span, Rules rules)
{
    replay(c, span, rules);
    trial_begin(trial, c, &c->replay, span->value);
    span->terms |= trial->eval.terms;
    trial->needs_margin = span->needs_margin;
    if (trial->done) {
        allow_non_finite(trial, &span->leeway);
        allow_shared_error(trial, &span->leeway);
    }
}

void span_compute(Checker *c, Span *span, Rules rules, Held **slot)
{
    replay(c, span, rules);
    const Held *held = c->replay.held[span->value->id];
    const View *captured = &standing_of(c, span->value)->captured->view;
    held_assign(slot,
                held && shapes_equal(&held->value.view.shape, &captured->shape) ? held : NULL);
    frame_drop_nodes(&c->replay, &span->nodes);
}

void trial_end(Trial *trial, Checker *c, const Span *replayed)
{
    record_free(&trial->eval.record);
    if (replayed)
        frame_drop_nodes(&c->replay, &replayed->nodes);
}

bool span_observe(Checker *c, Span *span, Rules rules, Observations *seen)
{
    replay(c, span, rules);
    *seen = c->replay.seen;
    bool computed = c->replay.held[span->value->id] != NULL;
    frame_drop_nodes(&c->replay, &span->nodes);
    return computed;
}

bool is_close_call(const Score *score)
{
    return sqrt(score->worst_squared) > CLOSE_CALL;
}

// A 16-bit budget is mostly roundings, which are bounded, so noise cannot reach TYPICAL_SCORE_LIMIT
// throughout a large tensor. A wider one holds libm's errors and drift, which can be all one way.
bool trial_fails(const Trial *trial)
{
    const Score *score = &trial->score;
    return score->failed || (trial->needs_margin && is_close_call(score)) ||
           (trial->stored.bits <= format_of(DTYPE_F16).bits && score->summed >= MANY_ELEMENTS &&
            score_typical(score) > TYPICAL_SCORE_LIMIT);
}

double trial_resolution(const Trial *trial)
{
    const Score *score = &trial->score;
    if (!trial->exact->is_float) // the share of elements that could have been anything
        return score->ties ? (double)score->ties / (double)shape_count(&trial->exact->shape) : 0;
    bool zero_and_equal = score->square_sum == 0 && !score->unequal;
    double reach = score->threshold * sqrt(score->variance_sum) + sqrt(trial->slack_square_sum);
    return zero_and_equal ? 0 : reach / sqrt(score->square_sum);
}

bool trial_fetch(Trial *trial, View *exact)
{
    Record *r = &trial->eval.record;
    return trial->done && record_compute(r, &trial->exact, 1) &&
           array_fetch(&trial->exact->array, exact, &r->error);
}

double trial_total(Trial *trial, Expr *x)
{
    Record *r = &trial->eval.record;
    Expr *total = expr_reduce(r, FN_ADD, x->is_float ? x : MAP(r, FN_FROM_INT, x), ~0U);
    return record_compute(r, &total, 1) ? record_element(r, total, 0) : NAN;
}
