// Which inputs, weights and outputs of the two graphs stand for each other. Inputs and outputs go
// by name or by place, and weights by their content. An input of B that has no counterpart is
// blocked, so that what reads it is unchecked, unless caches.c finds what it means.
#include "ir/diff/digest.h"
#include "judge/equiv/pairing.h"
#include "runtime/run.h"

static Map index_by_name(Arena *arena, const Values *values)
{
    Map by_name = {0};
    EACH (value, *values)
        map_put(arena, &by_name, (*value)->name, *value);
    return by_name;
}

static bool names_all(const Map *names, const Values *values)
{
    EACH (value, *values)
        if (!map_get(names, (*value)->name))
            return false;
    return true;
}

// By name if one list has all of the other's names, and otherwise by place.
static Pairs pair_lists(Arena *arena, const Values *a, const Values *b, bool trusts_names)
{
    Pairs pairs = {0};
    Map in_a = index_by_name(arena, a), in_b = index_by_name(arena, b);
    if (trusts_names && (names_all(&in_a, b) || names_all(&in_b, a))) {
        EACH (value, *b)
            PUSH(arena, pairs, ((Pair){map_get(&in_a, (*value)->name), *value}));
        EACH (value, *a)
            if (!map_get(&in_b, (*value)->name))
                PUSH(arena, pairs, ((Pair){*value, NULL}));
        return pairs;
    }
    for (size_t i = 0; i < MAX(a->count, b->count); i++)
        PUSH(arena, pairs,
             ((Pair){i < a->count ? a->items[i] : NULL, i < b->count ? b->items[i] : NULL}));
    return pairs;
}

// An input with a default is as good as a weight, unless it is given.
static bool is_fed(const Value *value, const TensorSet *inputs)
{
    return !value->data || (inputs && tensor_set_find(inputs, value->name));
}

static Values fed_inputs(Arena *arena, const Model *model, const TensorSet *inputs)
{
    Values fed = {0};
    EACH (input, model->graph->inputs)
        if (is_fed(*input, inputs))
            PUSH(arena, fed, *input);
    return fed;
}

static Values only_live(Pairing *p, const Side *side, const Values *values)
{
    Values live = {0};
    EACH (value, *values)
        if (state_of(side, *value)->live)
            PUSH(&p->arena, live, *value);
    return live;
}

static void pair_input(Pairing *p, Pair pair)
{
    const Held *held = pair.a ? held_by(&p->a, pair.a) : NULL;
    Type given = held ? held_type(held) : TYPE_UNKNOWN;
    const Type *wanted = &pair.b->type;
    Arena *arena = &p->result->arena;
    const char *path = after_last(p->b.model->path, '/');
    if (!held)
        state_of(&p->b, pair.b)->blocked =
            arena_format(arena, "%s: its input '%s' has no counterpart", path, pair.b->name);
    else if (shapes_conflict(&given.shape, &wanted->shape) ||
             (wanted->dtype && dtype_is_float(wanted->dtype) != dtype_is_float(given.dtype)))
        state_of(&p->b, pair.b)->blocked = arena_format(
            arena, "%s: its input '%s' is %s, and its counterpart is %s", path, pair.b->name,
            type_text(arena, &p->b.model->symbols, wanted), type_text(arena, NULL, &given));
    else
        pair_make(p, pair, NULL);
}

static void hold_weight(Pairing *p, Side *side, const Value *weight)
{
    ValueState *state = state_of(side, weight);
    state->varies = false;
    state->identity = weight_identity(weight);
    if (weight->data->view.base)
        side_hold_weight(&side->exact, weight);
    else
        state->blocked =
            arena_format(&p->result->arena, "%s: the weight %%%s is absent: %s",
                         after_last(side->model->path, '/'), weight->label, weight->data->absence);
}

static Values weights_of(Pairing *p, const Side *side, const TensorSet *inputs)
{
    Values weights = {0};
    EACH (input, side->model->graph->inputs)
        if (!is_fed(*input, inputs))
            PUSH(&p->arena, weights, *input);
    EACH (weight, side->model->graph->weights)
        PUSH(&p->arena, weights, *weight);
    return only_live(p, side, &weights);
}

static void pair_weights(Pairing *p, const TensorSet *inputs)
{
    Map by_content = {0};
    Values in_a = weights_of(p, &p->a, inputs), in_b = weights_of(p, &p->b, inputs);
    EACH (weight, in_a) {
        hold_weight(p, &p->a, *weight);
        *value_by_digest(p, &by_content, state_of(&p->a, *weight)->identity) = *weight;
    }
    EACH (weight, in_b) {
        hold_weight(p, &p->b, *weight);
        const Value *a = namesake_in_a(p, *weight);
        uint64_t identity = state_of(&p->b, *weight)->identity;
        if (!a || state_of(&p->a, a)->identity != identity)
            a = *value_by_digest(p, &by_content, identity);
        if (a)
            pair_make(p, (Pair){a, *weight}, NULL);
    }
}

void interface_match_inputs(Pairing *p, const TensorSet *given)
{
    Values in_a = fed_inputs(&p->arena, p->a.model, given),
           in_b = fed_inputs(&p->arena, p->b.model, given);
    // An exporter may drop an input that nothing reads.
    Values read_by_a = only_live(p, &p->a, &in_a), read_by_b = only_live(p, &p->b, &in_b);
    p->inputs = in_a.count == in_b.count ? pair_lists(&p->arena, &in_a, &in_b, true)
                                         : pair_lists(&p->arena, &read_by_a, &read_by_b, true);
    EACH (pair, p->inputs)
        pair->a = pair->a ? pair->a : namesake_in_a(p, pair->b);
}

bool interface_pair(Pairing *p, Error *error)
{
    const TensorSet *inputs = p->feed.inputs;
    Values in_a = fed_inputs(&p->arena, p->a.model, inputs);
    EACH (input, in_a) {
        if (!frame_bind_given(&p->a.exact, *input, inputs, error))
            return false;
        state_of(&p->a, *input)->identity = string_digest((*input)->name);
    }
    pair_weights(p, inputs);
    EACH (pair, p->inputs)
        if (pair->b)
            pair_input(p, *pair);
    // In FX, an output has only the name of the node that happens to make it.
    const Model *a = p->a.model, *b = p->b.model;
    p->outputs = pair_lists(&p->arena, &a->graph->outputs, &b->graph->outputs,
                            a->dialect == DIALECT_ONNX && b->dialect == DIALECT_ONNX);
    EACH (pair, p->outputs)
        if (pair->b)
            state_of(&p->b, pair->b)->designated = pair->a;
    caches_hold(p);
    return true;
}
