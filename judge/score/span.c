// Spans, and trials of them against the capture.
//
// A trial replays a span from its captured sources under some rules, and holds the capture against
// the result. A finding meets dozens of them, nearly all of which fail. So a large value's are
// first made on a sample around its worst element, and only what that does not refute is made
// whole.
#include "judge/score/budget.h"
#include "runtime/interpreter/node_rules.h"

#define TYPICAL_SCORE_LIMIT 3.0
// Normal noise takes one element in 500 million so far, and a budget is an upper bound. So a value
// that is further out as a rule lacks a term.
#define CLOSE_CALL (0.75 * SCORE_LIMIT)

enum { MANY_ELEMENTS = 1024 };

void bind_captured(const Checker *c, Frame *frame, const Value *value)
{
    const Standing *standing = standing_of(c, value);
    Held *held = frame_bind(frame, value, &standing->captured->view, standing->traits.dtype);
    held->traits = standing->traits;
    if (standing->key->variance && frame->rules.mode == MODE_BUDGET && !frame->drops_noise)
        held->noise.view = key_variance(standing->key, &standing->captured->view.shape);
    held->kind = dtype_is_complex(value->type.dtype) ? HOLDS_COMPLEX : HOLDS_TENSOR;
    held->has_faulty_non_finite = blame_of(c, value)->non_finite_from != NULL;
}

typedef struct Search {
    Checker *c;
    Span *span;
} Search;

static bool starts_from(void *context, const Value *value)
{
    const Search *search = context;
    const Standing *standing = standing_of(search->c, value);
    return standing->captured &&
           !(search->span->through_excused && blame_of(search->c, value)->excused);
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

bool span_narrow(Span *span, const Judgement *finding, SampleSize size)
{
    const Shape *shape = &finding->expected;
    if (span->is_sampled || !shapes_equal(shape, &finding->captured.shape))
        return false;
    int64_t largest = shape_count(shape);
    EACH (value, span->values)
        if (shape_is_static(&(*value)->type.shape))
            largest = MAX(largest, shape_count(&(*value)->type.shape));
    span->is_sampled =
        sample_around(shape, finding->tally.worst_failure, largest, size, &span->sample);
    return span->is_sampled;
}

bool span_widen(Span *span, bool result)
{
    span->is_sampled = false;
    return result;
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
    trial->elements = shape_count(&captured->shape);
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
    double threshold = score_threshold(trial->elements);
    trial->done =
        trial->done && record_score_within(&trial->eval.record, trial->exact, trial->variance,
                                           trial->captured, threshold, &trial->score);
    if (trial->done && trial->slack)
        trial->slack_square_sum =
            trial_total(trial, MAP(&trial->eval.record, FN_MUL, trial->slack, trial->slack));
    return trial->done;
}

bool trial_clears(Trial *trial)
{
    return trial_score(trial) ? !trial_fails(trial) : trial->is_sample;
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

// A failure leaves the trial not done, and the nodes after it still show what they would do.
static Outcome execute_anyway(void *context, size_t place, Error *error)
{
    const Search *search = context;
    frame_execute(&search->c->replay, search->span->nodes.items[place], error);
    return OUTCOME_DONE;
}

static void replay(Checker *c, Span *span, Rules rules)
{
    c->replay.rules = rules;
    c->replay.rules.settles_steps = span->settles_steps;
    c->replay.rules.chooser = ties_recall(&c->tie_memory);
    c->replay.is_lazy = span->is_sampled;
    Values ends = {&span->values.items[span->values.count - 1], 1, 1};
    evaluator_run(&(Evaluator){&c->replay, span->nodes, ends, &(Search){c, span}, bind_if_captured,
                               execute_anyway},
                  &(Error){0});
    c->replay.is_lazy = false;
    span->lowerings = c->replay.seen.lowerings;
    span->narrow = c->replay.seen.narrow;
    span->terms = c->replay.seen.terms;
}

static void narrow_trial(Trial *trial, const Box *sample)
{
    Expr *parts[] = {trial->exact, trial->variance, trial->captured, trial->slack};
    expr_narrow(&trial->eval.record, parts, COUNT_OF(parts), sample);
    trial->exact = parts[0];
    trial->variance = parts[1];
    trial->captured = parts[2];
    trial->slack = parts[3];
}

void trial_replay(Trial *trial, Checker *c, Span *span, Rules rules)
{
    replay(c, span, rules);
    trial_begin(trial, c, &c->replay, span->value);
    span->terms |= trial->eval.terms;
    trial->needs_margin = span->needs_margin;
    trial->is_sample = span->is_sampled;
    if (!trial->done)
        return;
    allow_non_finite(trial, &span->leeway);
    const Held *rerun = span->leeway.reruns[0];
    bool has_sampled_reruns =
        rerun && !shapes_equal(&rerun->value.view.shape, &trial->exact->shape);
    if (!has_sampled_reruns)
        allow_shared_error(trial, &span->leeway);
    if (span->is_sampled)
        narrow_trial(trial, &span->sample);
    if (has_sampled_reruns)
        allow_shared_error(trial, &span->leeway);
}

static bool clears(Checker *c, Span *span, Rules rules)
{
    Trial trial;
    trial_replay(&trial, c, span, rules);
    bool is_clear = trial_clears(&trial);
    trial_end(&trial, c, span);
    return is_clear;
}

bool sample_fails(Checker *c, Span *span, const Judgement *finding, Rules rules)
{
    return REFUTED_BY_SAMPLE(span, finding, clears(c, span, rules));
}

void span_compute(Checker *c, Span *span, Rules rules, Held **slot)
{
    replay(c, span, rules);
    const Held *held = c->replay.held[span->value->id];
    const View *captured = &standing_of(c, span->value)->captured->view;
    held_assign(slot,
                held && shapes_equal(&held->value.view.shape, &captured->shape) ? held : NULL);
    if (*slot && span->is_sampled) {
        Held *part = evaluator_part(&c->replay, *slot, &span->sample);
        held_assign(slot, NULL);
        *slot = part;
    }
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
// A sample is taken where the errors are worst, and so is not typical.
bool trial_fails(const Trial *trial)
{
    const Score *score = &trial->score;
    return score->failed || (trial->needs_margin && is_close_call(score)) ||
           (!trial->is_sample && trial->stored.bits <= format_of(DTYPE_F16).bits &&
            score->summed >= MANY_ELEMENTS && score_typical(score) > TYPICAL_SCORE_LIMIT);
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
