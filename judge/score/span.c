// Spans, and trials of them against the capture.
//
// A trial replays a span from its captured sources under some rules, and holds the capture against
// the result. A finding meets dozens of them, nearly all of which fail. So a large value's are
// first made on a sample around its worst element, and only what that does not refute is made
// whole.
#include "judge/score/budget.h"
#include "judge/ties/search.h"
#include "runtime/interpreter/node_rules.h"
#include "runtime/tensor/noise.h"

#define TYPICAL_SCORE_LIMIT 3.0
// Normal noise takes one element in 500 million so far, and a budget is an upper bound. So a value
// that is further out as a rule lacks a term.
#define CLOSE_CALL (0.75 * SCORE_LIMIT)

enum { MANY_ELEMENTS = 1024 };

// What an engine gave as the node's last result.
static const View *captured_result(void *replayer, const Node *node)
{
    const Value *last = node->outputs.count ? node->outputs.items[node->outputs.count - 1] : NULL;
    return last ? captured_view(standing_of(replayer, last)) : NULL;
}

void replayer_open(Replayer *replayer, Model *model)
{
    Frame *frame = &replayer->frame;
    frame_open(frame, model, backend_host(replayer->device), replayer->rules);
    bool *is_scored = NEW_ARRAY(&frame->arena, bool, model->value_count);
    for (size_t id = 0; id < model->value_count; id++)
        is_scored[id] = replayer->standings[id].captured != NULL;
    frame->is_scored = is_scored;
    frame->known_results = (KnownResults){captured_result, replayer};
    replayer->tracer = tracer_for(&frame->arena, model);
    replayer->ties_shown = ties_shown(&frame->arena, model, is_scored);
    replayer->tie_memory.arena = &frame->arena;
}

static bool starts_from(void *context, const Value *value)
{
    const Span *span = context;
    return standing_of(span->replayer, value)->captured &&
           !(span->recomputed && span->recomputed[value->id]);
}

Span span_find(Replayer *replayer, const Value *value, const bool *recomputed)
{
    Span span = {.replayer = replayer,
                 replayer->rules,
                 value,
                 standing_of(replayer, value),
                 .recomputed = recomputed};
    Ancestry found = tracer_find(&replayer->tracer, &span.arena, value, starts_from, &span);
    span.nodes = found.nodes;
    span.values = found.values;
    return span;
}

bool span_has_product(const Span *span)
{
    return span->seen.lowerings &
           (1U << LOWERING_MATMUL | 1U << LOWERING_CONVOLUTION | 1U << LOWERING_ATTENTION);
}

bool span_narrow(Span *span, const Judgement *finding, SampleSize size)
{
    const Shape *shape = &finding->expected;
    if (span->is_sampled || !shapes_equal(shape, &finding->captured.shape))
        return false;
    span->is_sampled =
        sample_around(shape, finding->tally.worst_failure, &span->nodes, size, &span->sample);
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

void trial_begin(Trial *trial, const Standing *standings, Frame *frame, const Value *value)
{
    *trial = (Trial){.eval = frame_eval(frame)};
    Eval *e = &trial->eval;
    const View *captured = &standings[value->id].captured->view;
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
    const Key *key = standings[value->id].key;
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

void span_bind_source(void *context, Value **use)
{
    Span *span = context;
    if (starts_from(span, *use))
        bind_captured(span->replayer->standings, &span->replayer->frame, *use);
    substitute_non_finite(span, *use);
}

void span_bind_sources(Span *span)
{
    EACH (node, span->nodes)
        EACH_USE (use, *node)
            span_bind_source(span, use);
}

// A failure leaves the trial not done, and the nodes after it still show what they would do.
static Outcome execute_anyway(void *context, size_t place, Error *error)
{
    Span *span = context;
    EACH_USE (use, span->nodes.items[place])
        span_bind_source(span, use);
    frame_execute(&span->replayer->frame, span->nodes.items[place], error);
    return OUTCOME_DONE;
}

static void replay(Span *span, Rules rules)
{
    Frame *frame = &span->replayer->frame;
    frame->rules = rules;
    frame->rules.settles_steps = span->settles_steps;
    frame->rules.chooser = ties_recall(&span->replayer->tie_memory);
    frame->is_lazy = span->is_sampled;
    Values ends = {&span->values.items[span->values.count - 1], 1, 1};
    evaluator_run(&(Evaluator){frame, span->nodes, ends, span, execute_anyway}, &(Error){0});
    frame->is_lazy = false;
    span->seen = frame->seen;
}

// A hook lasts only as long as its caller.
static void end_replay(const Span *span)
{
    frame_drop_nodes(&span->replayer->frame, &span->nodes);
    span->replayer->frame.rules.hook = NULL;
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

void trial_of_replay(Trial *trial, Span *span)
{
    trial_begin(trial, span->replayer->standings, &span->replayer->frame, span->value);
    span->seen.terms |= trial->eval.seen.terms;
    trial->span = span;
    trial->is_sample = span->is_sampled;
}

void trial_replay(Trial *trial, Span *span, Rules rules)
{
    replay(span, rules);
    trial_of_replay(trial, span);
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

TrialResult span_try(Span *span, Rules rules)
{
    Trial trial;
    trial_replay(&trial, span, rules);
    return trial_finish(&trial);
}

bool sample_fails(Span *span, const Judgement *finding, Rules rules)
{
    return REFUTED_BY_SAMPLE(span, finding, span_try(span, rules).clears);
}

void span_compute(Span *span, Rules rules, Held **slot)
{
    replay(span, rules);
    const Held *held = span->replayer->frame.held[span->value->id];
    const View *captured = &span->standing->captured->view;
    held_assign(slot,
                held && shapes_equal(&held->value.view.shape, &captured->shape) ? held : NULL);
    if (*slot && span->is_sampled) {
        Held *part = evaluator_part(&span->replayer->frame, *slot, &span->sample);
        held_assign(slot, NULL);
        *slot = part;
    }
    end_replay(span);
}

void trial_end(Trial *trial)
{
    record_free(&trial->eval.record);
    if (trial->span)
        end_replay(trial->span);
}

TrialResult trial_finish(Trial *trial)
{
    bool clears = trial_clears(trial);
    TrialResult result = {trial->done, clears, trial->score,
                          trial->done ? trial_resolution(trial) : NAN, trial->slack_square_sum};
    trial_end(trial);
    return result;
}

Held *trial_take_exact(Trial *trial, DType dtype)
{
    Eval *e = &trial->eval;
    Held held =
             held_computed(e, t_with(e, &(Tensor){.dtype = dtype}, trial->exact, trial->variance)),
         *exact = NULL;
    held_assign(&exact, eval_failed(e) ? NULL : &held);
    trial_end(trial);
    return exact;
}

bool span_observe(Span *span, Rules rules)
{
    replay(span, rules);
    bool computed = span->replayer->frame.held[span->value->id] != NULL;
    end_replay(span);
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
    return score->failed || (trial->span && trial->span->needs_margin && is_close_call(score)) ||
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
    return trial->done && record_fetch(&trial->eval.record, trial->exact, exact);
}

double trial_total(Trial *trial, Expr *x)
{
    Record *r = &trial->eval.record;
    Expr *total = expr_reduce(r, FN_ADD, x->is_float ? x : MAP(r, FN_FROM_INT, x), ~0U);
    return record_compute(r, &total, 1) ? record_element(r, total, 0) : NAN;
}

void record_trial(const Standing *standings, Judgement *j, Trial *trial)
{
    j->tally = trial->score;
    j->score = sqrt(trial->score.worst_squared);
    j->resolution = trial_resolution(trial);
    if (!trial->score.failed)
        return;
    Record *r = &trial->eval.record;
    int64_t at = trial->score.worst_failure;
    const View *input = sole_input(standings, j->value, &j->expected);
    bool has_sigma = trial->variance && trial->exact->is_float;
    j->witness = (Witness){at,
                           record_element(r, trial->exact, at),
                           record_element(r, trial->captured, at),
                           has_sigma ? sqrt(record_element(r, trial->variance, at)) : 0,
                           input != NULL,
                           input ? cell_as_double(view_get(input, at), input->dtype) : 0};
}
