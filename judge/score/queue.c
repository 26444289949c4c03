// The queue of scores: see queue.h.
#include "judge/score/queue.h"

#include "judge/bind/capture.h"
#include "judge/score/budget.h"
#include "runtime/inputs.h"
#include "runtime/interpreter/node_rules.h"
#include "runtime/ops/operators.h"

#include <assert.h>

// A device has room for 32 blocks, and one node may need a dozen.
enum { MOST_BLOCKS_IN_A_BATCH = 8 };
enum { ARRAYS_OF_A_VALUE = 3 };       // itself, its noise, and the variance that it is scored with
enum { MOST_NODES_IN_A_BATCH = 512 }; // so that an interruption, or a stale value, wastes little

// A key from the moment when its score is sent for, until it is taken.
typedef struct QueuedKey {
    const Key *key;
    const Data *captured;
    Tensor traits;
    Held *exact;         // what the walk held of the value; may be NULL
    const char *blocked; // and why it could not be computed
    const char *reason;  // why it has no trial
    bool was_gone_on_from;
    Trial trial; // has no exact value if there is none
} QueuedKey;

typedef struct QueuedNode {
    const Node *node;
    bool lost_constant;
    VEC(QueuedKey *) keys;
} QueuedNode;

static bool is_said_to_be_rounded(Checker *c, const Value *input)
{
    return map_get(&c->capture->metadata,
                   arena_format(&c->walk.arena, ROUNDED_KEY "%s", input->name));
}

// Our own capture has the very tensor that autocast narrowed, and that the next kernel got.
static bool is_as_autocast_left_it(Checker *c, const Value *value, DType stored)
{
    return rules_autocast_format(&c->rules, value).range == stored &&
           (value->producer ? same(map_get(&c->capture->metadata, ORIGIN_KEY), OUR_ORIGIN)
                            : !is_said_to_be_rounded(c, value));
}

// A framework may hand on more bits than it stores, so a narrow result of arithmetic is only a
// rounded copy of what the next kernel gets. The types under 16 bits are what they say they are.
static Tensor traits_of_capture(Checker *c, const Value *value)
{
    const Held *computed = c->walk.held[value->id];
    DType stored = standing_of(c, value)->captured->view.dtype;
    Tensor traits =
        computed ? computed->traits
                 : (Tensor){.dtype = value->type.dtype ? dtype_part(value->type.dtype) : stored};
    bool is_exact = value->producer ? computed && !held_has_noise(computed) && !traits.copy.bits
                                    : !is_said_to_be_rounded(c, value);
    int bits = dtype_traits(traits.dtype).bits;
    traits.copy = (Format){0};
    if (is_as_autocast_left_it(c, value, stored))
        return traits;
    if (dtype_is_float(traits.dtype) && stored != traits.dtype)
        traits.copy =
            format_coarser(format_of(stored), bits == 16 ? format_of(traits.dtype) : traits.copy);
    else if (bits == 16 && !is_exact)
        traits.copy = format_of(traits.dtype);
    return traits;
}

// Matching has set aside those that nothing reads. One that is rightly empty has nothing to hide.
static bool has_unspecified_content(const Checker *c, const Value *value)
{
    const Shape *captured = &standing_of(c, value)->captured->view.shape;
    return operators_is_unspecified(&c->walk.operators, value) &&
           (shape_count(captured) || !shapes_equal(captured, &value->type.shape));
}

static void release_key(void *queued)
{
    QueuedKey *k = queued;
    record_free(&k->trial.eval.record);
    held_assign(&k->exact, NULL);
    *k = (QueuedKey){k->key};
}

static void enter_in_standing(Checker *c, const QueuedKey *k)
{
    Standing *standing = standing_of(c, k->key->value);
    standing->key = k->key;
    standing->captured = k->captured;
    standing->traits = k->traits;
}

static const Data *captured_for(Checker *c, const Key *key)
{
    // A module inside may give an output's elements, in a shape of its own.
    if (standing_of(c, key->value)->has_fixed_rank && !(key->module && key->module[0]) &&
        key->way != WAY_CONTENT)
        return captured_as_pairs(c, key->stored);
    const Data *captured = captured_as_pairs(c, key->data);
    const Held *own = c->walk.held[key->value->id];
    return own ? with_batch_axis_as_in(&c->walk.arena, captured, &own->value.view.shape) : captured;
}

// Sends for the score of the key, against what the walk now holds of its value.
static void start_key(ScoreQueue *q, QueuedKey *k)
{
    Checker *c = q->c;
    const Value *value = k->key->value;
    release_key(k);
    k->captured = standing_of(c, value)->captured = captured_for(c, k->key);
    k->traits = traits_of_capture(c, value);
    enter_in_standing(c, k);
    held_assign(&k->exact, c->walk.held[value->id]);
    k->reason = k->blocked = q->blocked[value->id];
    if (!data_is_readable(k->captured))
        k->reason = arena_format(&c->report->arena, "%s tensors are not supported",
                                 dtype_name(data_type(k->captured).dtype));
    if (k->reason || !(value->producer || (value->data && value->data->view.base)))
        return;
    if (has_unspecified_content(c, value)) {
        k->reason =
            "PyTorch leaves its content to each kernel, and the graph reads it or returns it";
        return;
    }
    trial_begin(&k->trial, c, &c->walk, value);
    trial_score(&k->trial);
    k->trial.eval.record.readings = NULL; // all else that is asked of it is wanted at once
}

const View *sole_input(const Checker *c, const Value *value, const Shape *shape)
{
    const Value *input = NULL;
    if (value->producer)
        EACH (arg, value->producer->args) {
            if (arg->kind != ARG_VALUE || arg->value->data)
                continue;
            if (input)
                return NULL;
            input = arg->value;
        }
    const Data *captured = input ? standing_of(c, input)->captured : NULL;
    return captured && shapes_equal(&captured->view.shape, shape) ? &captured->view : NULL;
}

void record_trial(const Checker *c, Judgement *j, Trial *trial)
{
    j->tally = trial->score;
    j->score = sqrt(trial->score.worst_squared);
    j->resolution = trial_resolution(trial);
    if (!trial->score.failed)
        return;
    Record *r = &trial->eval.record;
    int64_t at = trial->score.worst_failure;
    const View *input = sole_input(c, j->value, &j->expected);
    bool has_sigma = trial->variance && trial->exact->is_float;
    j->witness = (Witness){at,
                           record_element(r, trial->exact, at),
                           record_element(r, trial->captured, at),
                           has_sigma ? sqrt(record_element(r, trial->variance, at)) : 0,
                           input != NULL,
                           input ? cell_as_double(view_get(input, at), input->dtype) : 0};
}

// NULL if the user gave no tolerance for the value.
static const Ruling *rule_on(Checker *c, const Value *value, Trial *trial)
{
    const Tolerances *tolerances = c->options.tolerances;
    View exact;
    if (!tolerances || !value->producer || !tolerances_cover(tolerances, value->name) ||
        !trial_fetch(trial, &exact))
        return NULL;
    Ruling ruling = judge_tensors(tolerances, value->name, &standing_of(c, value)->captured->view,
                                  &exact, backend_host(c->walk.backend)->threads);
    return arena_copy(&c->report->arena, &ruling, sizeof ruling);
}

static Measurement measure(Checker *c, QueuedKey *k, bool lost_constant)
{
    assert(k->captured);
    Trial *trial = &k->trial;
    Measurement m = {{.value = k->key->value,
                      .verdict = VERDICT_UNCHECKED,
                      .score = NAN,
                      .resolution = NAN,
                      .captured = data_type(k->captured),
                      .expected = trial->exact ? trial->exact->shape : k->captured->view.shape,
                      .reason = k->reason,
                      .key = k->key},
                     .was_computed = trial->exact != NULL,
                     .was_scored = trial->done,
                     .passes = trial->done && !trial_fails(trial),
                     .lost_constant = lost_constant};
    if (!trial->exact)
        return m;
    if (trial->done)
        record_trial(c, &m.judgement, trial);
    else if (eval_failed(&trial->eval))
        m.judgement.reason = arena_string(&c->report->arena, trial->eval.record.error.text);
    m.judgement.ruling = rule_on(c, m.judgement.value, trial);
    return m;
}

static bool is_stale(const ScoreQueue *q, const Value *value)
{
    return q->stale_in[value->id] == q->batch;
}

static void go_on_from_capture(ScoreQueue *q, const Value *value)
{
    q->blocked[value->id] = NULL;
    bind_captured(q->c, &q->c->walk, value);
}

// While the next stage has the measurement, the walk holds the exact value again.
static void take_key(ScoreQueue *q, QueuedKey *k, bool lost_constant)
{
    Checker *c = q->c;
    const Value *value = k->key->value;
    assert(!c->walk.readings && !q->readings.count);
    if (is_stale(q, value))
        start_key(q, k);
    enter_in_standing(c, k);
    frame_share(&c->walk, value, k->exact);
    q->blocked[value->id] = k->blocked;
    Measurement measurement = measure(c, k, lost_constant);
    bool was_as_foreseen = k->was_gone_on_from;
    release_key(k);
    if (q->take(c, &measurement) == ONWARD_FROM_CAPTURE) {
        go_on_from_capture(q, value);
        was_as_foreseen &= !blame_of(c, value)->non_finite_from;
    } else {
        standing_of(c, value)->captured = NULL;
        was_as_foreseen = false;
    }
    if (!was_as_foreseen)
        q->stale_in[value->id] = q->batch;
}

// A buffer as the step found it is given, as an input is, and need not be what the model stores.
static bool is_state(const Value *weight, const Standing *standing)
{
    return starts_with(standing->key->name, STATE_PREFIX) && data_is_readable(standing->captured) &&
           !shapes_conflict(&standing->captured->view.shape, &weight->type.shape);
}

static void start_from(Checker *c, const Value *source)
{
    standing_of(c, source)->traits = traits_of_capture(c, source);
    bind_captured(c, &c->walk, source);
}

void queue_open(ScoreQueue *q, Checker *c, TakeMeasurement take)
{
    Arena *reasons = &c->report->arena;
    *q = (ScoreQueue){c, take, NEW_ARRAY(&c->walk.arena, const char *, c->model->value_count),
                      NEW_ARRAY(&c->walk.arena, size_t, c->model->value_count), .batch = 1};
    EACH (input, c->model->graph->inputs)
        if (standing_of(c, *input)->captured)
            start_from(c, *input);
        else if (!(*input)->data)
            q->blocked[(*input)->id] = arena_format(
                reasons, "the capture lacks the input '%s'%s", (*input)->name,
                c->report->unmatched.count ? "; if it has it under another name, say so with --map"
                                           : "");
    EACH (weight, c->model->graph->weights) {
        const Standing *standing = standing_of(c, *weight);
        if (standing->captured && is_state(*weight, standing)) {
            start_from(c, *weight);
        } else if (standing->captured) {
            q->stale_in[(*weight)->id] = q->batch; // so it is scored as it is taken
            for (const Key *key = standing->key; key; key = key->next)
                take_key(q, &(QueuedKey){key}, false);
        } else if (!(*weight)->data->view.base) {
            q->blocked[(*weight)->id] =
                arena_format(reasons, "a weight is absent: %s", (*weight)->data->absence);
        }
    }
    queue_end_batch(q);
}

typedef struct Upstream {
    const ScoreQueue *q;
    const char *blocked;
    bool are_stale;
} Upstream;

static void note_operand(void *context, Value **use)
{
    Upstream *upstream = context;
    if (!upstream->blocked)
        upstream->blocked = upstream->q->blocked[(*use)->id];
    upstream->are_stale |= is_stale(upstream->q, *use);
}

static Upstream upstream_of(const ScoreQueue *q, const Node *node)
{
    Upstream upstream = {q, q->c->pace.has_stopped ? "the check was interrupted" : NULL};
    node_each_use(node, note_operand, &upstream);
    return upstream;
}

static void compute_node(ScoreQueue *q, QueuedNode *queued)
{
    Checker *c = q->c;
    const Node *node = queued->node;
    const char *blocked = upstream_of(q, node).blocked;
    EACH (output, node->outputs)
        if (*output)
            frame_drop(&c->walk, *output);
    Error error = {0};
    c->walk.seen = (Observations){0};
    Outcome outcome = blocked ? OUTCOME_DONE : execute_with_ties(c, node, &error);
    if (outcome != OUTCOME_DONE && !operators_find(&c->walk.operators, node->op) &&
        !map_get(&c->walk.functions, node->op)) // that error names the operator
        blocked = arena_string(&c->report->arena, error.text);
    else if (outcome != OUTCOME_DONE)
        blocked =
            arena_format(&c->report->arena, "%s cannot be computed: %s", node->op, error.text);
    queued->lost_constant = c->walk.seen.lost_constant;
    EACH (output, node->outputs)
        if (*output)
            q->blocked[(*output)->id] = blocked;
}

static void prefetch(void *context, Value **value)
{
    Checker *c = context;
    const Data *captured = standing_of(c, *value)->captured;
    const Data *data = captured ? captured : (*value)->data;
    if (data && data_is_readable(data))
        mirrors_prefetch(&c->walk.mirrors, c->walk.backend, &data->view);
}

// While a device computes one node, the host sends it what the next one will read.
static void prefetch_node(Checker *c, const Node *node)
{
    node_each_use(node, prefetch, c);
    EACH (output, node->outputs)
        if (*output)
            prefetch(c, output);
}

static void score_ahead(ScoreQueue *q, QueuedNode *queued, const Value *value)
{
    Checker *c = q->c;
    const Held *own = c->walk.held[value->id];
    if (own && own->value.buffer)
        q->bytes += ARRAYS_OF_A_VALUE * (double)own->value.buffer->size;
    const Standing before = *standing_of(c, value);
    for (const Key *key = before.captured ? before.key : NULL; key; key = key->next) {
        QueuedKey *k = NEW(&q->arena, QueuedKey);
        k->key = key;
        arena_defer(&q->arena, release_key, k);
        PUSH(&q->arena, queued->keys, k);
        start_key(q, k);
        k->was_gone_on_from = !k->trial.exact || k->trial.done; // one of another shape is a finding
        if (k->was_gone_on_from)
            go_on_from_capture(q, value);
    }
    *standing_of(c, value) = before;
}

void queue_add(ScoreQueue *q, const Node *node, const Node *next)
{
    Checker *c = q->c;
    assert(!q->taken);
    QueuedNode *queued = NEW(&q->arena, QueuedNode);
    queued->node = node;
    PUSH(&q->arena, q->nodes, queued);
    c->walk.readings = &q->readings;
    compute_node(q, queued);
    if (next && c->walk.backend->host)
        prefetch_node(c, next);
    EACH (output, node->outputs)
        if (*output)
            score_ahead(q, queued, *output);
    c->walk.readings = NULL;
}

bool queue_is_full(const ScoreQueue *q)
{
    const Backend *backend = q->c->walk.backend;
    return q->nodes.count >= (backend->host ? MOST_NODES_IN_A_BATCH : 1) ||
           q->readings.count == MAX_READINGS || backend_failed(backend) ||
           q->bytes >= MOST_BLOCKS_IN_A_BATCH * (double)backend->block_elements * sizeof(Cell);
}

void queue_read(ScoreQueue *q)
{
    q->is_void = !readings_fetch(&q->readings);
}

static void take_node(ScoreQueue *q, QueuedNode *queued, bool is_computed_again)
{
    if (is_computed_again) {
        compute_node(q, queued);
        EACH (output, queued->node->outputs)
            if (*output)
                q->stale_in[(*output)->id] = q->batch;
    }
    EACH (k, queued->keys)
        take_key(q, *k, queued->lost_constant);
}

void queue_take(ScoreQueue *q, const Node *node)
{
    assert(q->taken < q->nodes.count && q->nodes.items[q->taken]->node == node);
    take_node(q, q->nodes.items[q->taken++],
              q->is_void || q->c->pace.has_stopped || upstream_of(q, node).are_stale);
}

void queue_take_again(ScoreQueue *q)
{
    assert(q->taken && q->c->pace.has_stopped);
    take_node(q, q->nodes.items[q->taken - 1], true);
}

void queue_end_batch(ScoreQueue *q)
{
    assert(!q->readings.room.buffer);
    arena_free(&q->arena);
    *q = (ScoreQueue){q->c, q->take, q->blocked, q->stale_in, q->batch + 1};
}
