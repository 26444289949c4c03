// The queue of scores: see queue.h.
#include "judge/score/queue.h"

#include "judge/score/settings.h"
#include "judge/ties/search.h"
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
    bool is_first; // of its value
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
    VEC(QueuedKey *) keys;
} QueuedNode;

static bool is_said_to_be_rounded(ScoreQueue *q, const Value *input)
{
    return map_get(q->metadata, arena_format(&q->frame.arena, ROUNDED_KEY "%s", input->name));
}

// Our own capture has the very tensor that autocast narrowed, and that the next kernel got.
static bool is_as_autocast_left_it(ScoreQueue *q, const Value *value, DType stored)
{
    return rules_autocast_format(&q->replayer->rules, value).range == stored &&
           (value->producer ? same(map_get(q->metadata, ORIGIN_KEY), OUR_ORIGIN)
                            : !is_said_to_be_rounded(q, value));
}

// A framework may hand on more bits than it stores, so a narrow result of arithmetic is only a
// rounded copy of what the next kernel gets. The types under 16 bits are what they say they are.
static Tensor traits_of_capture(ScoreQueue *q, const Value *value)
{
    const Held *computed = q->frame.held[value->id];
    DType stored = standing_of(q->replayer, value)->captured->view.dtype;
    Tensor traits =
        computed ? computed->traits
                 : (Tensor){.dtype = value->type.dtype ? dtype_part(value->type.dtype) : stored};
    bool is_exact = value->producer ? computed && !held_has_noise(computed) && !traits.copy.bits
                                    : !is_said_to_be_rounded(q, value);
    int bits = dtype_traits(traits.dtype).bits;
    traits.copy = (Format){0};
    if (is_as_autocast_left_it(q, value, stored))
        return traits;
    if (dtype_is_float(traits.dtype) && stored != traits.dtype)
        traits.copy =
            format_coarser(format_of(stored), bits == 16 ? format_of(traits.dtype) : traits.copy);
    else if (bits == 16 && !is_exact)
        traits.copy = format_of(traits.dtype);
    return traits;
}

// Matching has set aside those that nothing reads. One that is rightly empty has nothing to hide.
static bool has_unspecified_content(const ScoreQueue *q, const Value *value)
{
    const Shape *captured = &standing_of(q->replayer, value)->captured->view.shape;
    return operators_is_unspecified(&q->frame.operators, value) &&
           (shape_count(captured) || !shapes_equal(captured, &value->type.shape));
}

static void release_key(void *queued)
{
    QueuedKey *k = queued;
    record_free(&k->trial.eval.record);
    held_assign(&k->exact, NULL);
    *k = (QueuedKey){k->key, k->is_first};
}

static void enter_in_standing(ScoreQueue *q, const QueuedKey *k)
{
    Standing *standing = standing_of(q->replayer, k->key->value);
    standing->key = k->key;
    standing->captured = k->captured;
    standing->traits = k->traits;
}

static const Data *captured_for(ScoreQueue *q, const Key *key)
{
    // A module inside may give an output's elements, in a shape of its own.
    if (standing_of(q->replayer, key->value)->has_fixed_rank && !(key->module && key->module[0]) &&
        !is_placed_by_elements(key))
        return captured_as_pairs(&q->frame.arena, key->stored);
    const Data *captured = captured_as_pairs(&q->frame.arena, key->data);
    const Held *own = q->frame.held[key->value->id];
    return own ? with_batch_axis_as_in(&q->frame.arena, captured, &own->value.view.shape)
               : captured;
}

// Sends for the score of the key, against what the walk now holds of its value.
static void start_key(ScoreQueue *q, QueuedKey *k)
{
    const Value *value = k->key->value;
    release_key(k);
    k->captured = standing_of(q->replayer, value)->captured = captured_for(q, k->key);
    k->traits = traits_of_capture(q, value);
    enter_in_standing(q, k);
    held_assign(&k->exact, q->frame.held[value->id]);
    k->reason = k->blocked = q->blocked[value->id];
    if (!data_is_readable(k->captured))
        k->reason = arena_format(q->replayer->arena, "%s tensors are not supported",
                                 dtype_name(data_type(k->captured).dtype));
    if (k->reason || !(value->producer || (value->data && value->data->view.base)))
        return;
    if (has_unspecified_content(q, value)) {
        k->reason =
            "PyTorch leaves its content to each kernel, and the graph reads it or returns it";
        return;
    }
    trial_begin(&k->trial, q->replayer->standings, &q->frame, value);
    trial_score(&k->trial);
    k->trial.eval.record.readback = NULL; // all else that is asked of it is wanted at once
}

// NULL if the user gave no tolerance for the value.
static const Ruling *rule_on(ScoreQueue *q, const Value *value, Trial *trial)
{
    View exact;
    if (!q->tolerances || !value->producer || !tolerances_cover(q->tolerances, value->name) ||
        !trial_fetch(trial, &exact))
        return NULL;
    Ruling ruling =
        judge_tensors(q->tolerances, value->name, &standing_of(q->replayer, value)->captured->view,
                      &exact, backend_host(q->frame.backend)->threads);
    return arena_copy(q->replayer->arena, &ruling, sizeof ruling);
}

static Measurement measure(ScoreQueue *q, QueuedKey *k)
{
    assert(k->captured);
    Trial *trial = &k->trial;
    Measurement m = {judgement_new(k->key, data_type(k->captured)),
                     .was_computed = trial->exact != NULL, .was_scored = trial->done,
                     .passes = trial->done && !trial_fails(trial)};
    m.judgement.expected = trial->exact ? trial->exact->shape : k->captured->view.shape;
    m.judgement.reason = k->reason;
    if (!trial->exact)
        return m;
    if (trial->done)
        record_trial(q->replayer->standings, &m.judgement, trial);
    else if (eval_failed(&trial->eval))
        m.judgement.reason = arena_string(q->replayer->arena, trial->eval.record.error.text);
    m.judgement.ruling = rule_on(q, m.judgement.value, trial);
    return m;
}

static bool is_stale(const ScoreQueue *q, const Value *value)
{
    return q->stale_in[value->id] == q->batch.number;
}

static void go_on_from_capture(ScoreQueue *q, const Value *value)
{
    q->blocked[value->id] = NULL;
    bind_captured(q->replayer->standings, &q->frame, value);
}

// Leaves the frame with what the value's next key is to be held against.
static void go_on_after(ScoreQueue *q, const Key *key, bool is_captured)
{
    if (is_followed_by_replica(key)) {
        frame_share(&q->frame, key->value, q->own);
        q->blocked[key->value->id] = q->own_blocked;
    } else if (is_captured) {
        go_on_from_capture(q, key->value);
    }
}

static void keep_for_replicas(ScoreQueue *q, const QueuedKey *k)
{
    if (!k->is_first || !k->key->next)
        return;
    held_assign(&q->own, k->exact);
    q->own_blocked = k->blocked;
}

static void take_key(ScoreQueue *q, QueuedKey *k)
{
    const Value *value = k->key->value;
    assert(!q->frame.readback && !q->batch.readback.count);
    if (is_stale(q, value))
        start_key(q, k);
    enter_in_standing(q, k);
    frame_share(&q->frame, value, k->exact);
    q->blocked[value->id] = k->blocked;
    keep_for_replicas(q, k);
    Measurement measurement = measure(q, k);
    bool was_gone_on_from = k->was_gone_on_from;
    release_key(k);
    q->take(q->context, &measurement);
    const Standing *standing = standing_of(q->replayer, value);
    go_on_after(q, k->key, standing->captured);
    if (!was_gone_on_from || !standing->captured || standing->non_finite_from ||
        standing->key != k->key)
        q->stale_in[value->id] = q->batch.number;
}

// A buffer as the step found it is given, as an input is, and need not be what the model stores.
static bool is_state(const Value *weight, const Standing *standing)
{
    return starts_with(ranked_key(standing->key->name).name, STATE_PREFIX) &&
           data_is_readable(standing->captured) &&
           !shapes_conflict(&standing->captured->view.shape, &weight->type.shape);
}

static void start_from(ScoreQueue *q, const Value *source)
{
    standing_of(q->replayer, source)->traits = traits_of_capture(q, source);
    bind_captured(q->replayer->standings, &q->frame, source);
}

void queue_open(ScoreQueue *q)
{
    Arena *reasons = q->replayer->arena;
    Model *model = q->replayer->frame.model;
    frame_open(&q->frame, model, q->replayer->device, q->replayer->rules);
    q->frame.is_scored = q->replayer->frame.is_scored;
    q->frame.known_results = q->replayer->frame.known_results;
    q->blocked = NEW_ARRAY(&q->frame.arena, const char *, model->value_count);
    q->stale_in = NEW_ARRAY(&q->frame.arena, size_t, model->value_count);
    q->batch.number = 1;
    EACH (input, model->graph->inputs)
        if (standing_of(q->replayer, *input)->captured)
            start_from(q, *input);
        else if (!(*input)->data)
            q->blocked[(*input)->id] = arena_format(
                reasons, "the capture lacks the input '%s'%s", (*input)->name,
                q->has_unmatched_keys ? "; if it has it under another name, say so with --map"
                                      : "");
    EACH (weight, model->graph->weights) {
        const Standing *standing = standing_of(q->replayer, *weight);
        if (standing->captured && is_state(*weight, standing)) {
            start_from(q, *weight);
        } else if (standing->captured) {
            q->stale_in[(*weight)->id] = q->batch.number; // so it is scored as it is taken
            for (const Key *first = standing->key, *key = first; key; key = key->next)
                take_key(q, &(QueuedKey){key, key == first});
        } else if (!(*weight)->data->view.base) {
            q->blocked[(*weight)->id] =
                arena_format(reasons, "a weight is absent: %s", (*weight)->data->absence);
        }
    }
    queue_end_batch(q);
}

// With one answer at each tie. Returns why it cannot be computed, or NULL.
static const char *execute(ScoreQueue *q, const Node *node)
{
    Error error = {0};
    q->frame.rules.settles_steps = ties_are_shown_at(node, q->replayer->ties_shown);
    if (frame_execute(&q->frame, node, &error) == OUTCOME_DONE)
        return NULL;
    bool is_known =
        operators_find(&q->frame.operators, node->op) || map_get(&q->frame.functions, node->op);
    return is_known
               ? arena_format(q->replayer->arena, "%s cannot be computed: %s", node->op, error.text)
               : arena_string(q->replayer->arena, error.text); // which names the operator
}

static void compute_node(ScoreQueue *q, const Node *node)
{
    const char *blocked = q->pace->has_stopped ? "the check was interrupted" : NULL;
    EACH_OPERAND (operand, node)
        blocked = blocked ? blocked : q->blocked[operand->id];
    EACH_RESULT (result, node)
        frame_drop(&q->frame, result);
    q->frame.seen = (Observations){0};
    blocked = blocked ? blocked : execute(q, node);
    EACH_RESULT (result, node) {
        Standing *standing = standing_of(q->replayer, result);
        const View *captured = captured_view(standing);
        const Held *own = q->frame.held[result->id];
        bool is_left_out = own && own->kind == HOLDS_NOTHING && captured;
        // Whatever `empty` gave is an allowed answer, if it has the right shape.
        if (own && captured && node_has_trait(node, TRAIT_UNDEFINED) &&
            shapes_equal(&captured->shape, &own->value.view.shape))
            frame_bind(&q->frame, result, captured, held_type(own).dtype);
        standing->lowerings = q->frame.seen.lowerings;
        standing->lost_constant = q->frame.seen.lost_constant;
        q->blocked[result->id] = is_left_out && !blocked && !result->type.container
                                     ? "its operator's output is not supported"
                                     : blocked;
    }
}

// While a device computes one node, the host sends it what the next one will read.
static void prefetch(ScoreQueue *q, const Value *value)
{
    const Data *captured = standing_of(q->replayer, value)->captured;
    const Data *data = captured ? captured : value->data;
    if (data && data_is_readable(data))
        mirrors_prefetch(&q->frame.mirrors, q->frame.backend, &data->view);
}

static void score_ahead(ScoreQueue *q, QueuedNode *queued, const Value *value)
{
    const Held *own = q->frame.held[value->id];
    if (own && own->value.buffer)
        q->batch.bytes += ARRAYS_OF_A_VALUE * (double)own->value.buffer->size;
    const Standing before = *standing_of(q->replayer, value);
    for (const Key *key = before.captured ? before.key : NULL; key; key = key->next) {
        QueuedKey *k = NEW(&q->batch.arena, QueuedKey);
        *k = (QueuedKey){key, key == before.key};
        arena_defer(&q->batch.arena, release_key, k);
        PUSH(&q->batch.arena, queued->keys, k);
        start_key(q, k);
        k->was_gone_on_from = !k->trial.exact || k->trial.done; // one of another shape is a finding
        keep_for_replicas(q, k);
        go_on_after(q, key, k->was_gone_on_from);
    }
    *standing_of(q->replayer, value) = before;
}

void queue_add(ScoreQueue *q, const Node *node, const Node *next)
{
    assert(!q->batch.taken);
    QueuedNode *queued = NEW(&q->batch.arena, QueuedNode);
    queued->node = node;
    PUSH(&q->batch.arena, q->batch.nodes, queued);
    q->frame.readback = &q->batch.readback;
    compute_node(q, node);
    if (next && q->frame.backend->host) {
        EACH_OPERAND (operand, next)
            prefetch(q, operand);
        EACH_RESULT (result, next)
            prefetch(q, result);
    }
    EACH_RESULT (result, node)
        score_ahead(q, queued, result);
    q->frame.readback = NULL;
}

bool queue_is_full(const ScoreQueue *q)
{
    const Backend *backend = q->frame.backend;
    return q->batch.nodes.count >= (backend->host ? MOST_NODES_IN_A_BATCH : 1) ||
           q->batch.readback.count == MAX_READBACK_SCORES || backend_failed(backend) ||
           q->batch.bytes >=
               MOST_BLOCKS_IN_A_BATCH * (double)backend->block_elements * sizeof(Cell);
}

void queue_read(ScoreQueue *q)
{
    q->batch.is_void = !readback_fetch(&q->batch.readback);
}

static void take_node(ScoreQueue *q, QueuedNode *queued, bool is_computed_again)
{
    if (is_computed_again) {
        compute_node(q, queued->node);
        EACH_RESULT (result, queued->node)
            q->stale_in[result->id] = q->batch.number;
    }
    EACH (k, queued->keys)
        take_key(q, *k);
}

void queue_take(ScoreQueue *q, const Node *node)
{
    assert(q->batch.taken < q->batch.nodes.count &&
           q->batch.nodes.items[q->batch.taken]->node == node);
    QueuedNode *queued = q->batch.nodes.items[q->batch.taken++];
    bool has_stale_operand = false;
    EACH_OPERAND (operand, node)
        has_stale_operand |= is_stale(q, operand);
    take_node(q, queued, q->batch.is_void || q->pace->has_stopped || has_stale_operand);
}

void queue_take_again(ScoreQueue *q)
{
    assert(q->batch.taken && q->pace->has_stopped);
    take_node(q, q->batch.nodes.items[q->batch.taken - 1], true);
}

void queue_end_batch(ScoreQueue *q)
{
    assert(!q->batch.readback.room.buffer);
    held_assign(&q->own, NULL);
    arena_free(&q->batch.arena);
    q->batch = (Batch){q->batch.number + 1};
}
