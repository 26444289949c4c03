// Makes the table of standings: each value's key, and what the graph alone says of how to take it.
#include "judge/score/standing.h"

#include "ir/ancestry.h"
#include "runtime/ops/call.h"

const Data *captured_as_pairs(Arena *arena, const Data *data)
{
    if (!data || !dtype_is_complex(data->view.dtype))
        return data;
    Data *pairs = arena_copy(arena, data, sizeof *pairs);
    pairs->view = view_as_pairs(pairs->view);
    return pairs;
}

void bind_captured(const Standing *standings, Frame *frame, const Value *value)
{
    const Standing *standing = &standings[value->id];
    Held *held = frame_bind(frame, value, &standing->captured->view, standing->traits.dtype);
    held->traits = standing->traits;
    if (standing->key->variance && frame->rules.mode == MODE_BUDGET && !frame->drops_noise)
        held->noise.view = key_variance(standing->key, &standing->captured->view.shape);
    held->kind = dtype_is_complex(value->type.dtype) ? HOLDS_COMPLEX : HOLDS_TENSOR;
    held->has_faulty_non_finite = standing->non_finite_from != NULL;
}

const View *sole_input(const Standing *standings, const Value *value, const Shape *shape)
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
    const Data *captured = input ? standings[input->id].captured : NULL;
    return captured && shapes_equal(&captured->view.shape, shape) ? &captured->view : NULL;
}

const Value *masking_operand(const Node *node)
{
    if (!node_has_trait(node, TRAIT_SOFTMAX))
        return NULL;
    if (!op_has_parameter(node->op, "query"))
        return node_operand(node, 0);
    static const char *const MASKS[] = {"attn_mask", "attn_bias",
                                        "bias"}; // as each kernel calls it
    const Arg *arg = NULL;
    for (size_t i = 0; i < COUNT_OF(MASKS) && !arg; i++)
        arg = call_arg(&(Call){.node = node}, MASKS[i]);
    return arg && arg->kind == ARG_VALUE ? arg->value : NULL;
}

static void find_masks(Arena *arena, const Model *model, Standing *standings)
{
    const Graph *graph = model->graph;
    bool *masks = NEW_ARRAY(arena, bool, model->value_count),  // it reaches a softmax
        *escapes = NEW_ARRAY(arena, bool, model->value_count); // it reaches anything else
    values_mark(&graph->outputs, escapes);
    for (size_t i = graph->nodes.count; i-- > 0;) {
        const Node *node = graph->nodes.items[i];
        if (!node_result(node))
            continue;
        const Value *mask = masking_operand(node);
        bool hands_on = (node_has_trait(node, TRAIT_MOVES) || node_has_trait(node, TRAIT_ADDS)) &&
                        !node_has_marked_result(node, escapes);
        if (!hands_on || node_has_marked_result(node, masks))
            EACH_OPERAND (operand, node)
                (hands_on || operand == mask ? masks : escapes)[operand->id] = true;
    }
    for (size_t id = 0; id < model->value_count; id++)
        standings[id].only_masks = masks[id] && !escapes[id];
}

static bool has_other_dtype(const Matching *matching, const Value *value)
{
    const Key *key = matching->by_value[value->id];
    return key && !is_only_near(key) && value->type.dtype &&
           value->type.dtype != key->data->view.dtype;
}

// A user may have cast the whole model. The first float that comes of its matrices shows that.
static bool has_other_weights(Arena *arena, const Model *model, const Matching *matching)
{
    const Graph *graph = model->graph;
    Values returned = model_returned(model);
    bool *is_reached = NEW_ARRAY(arena, bool, model->value_count);
    EACH (weight, graph->weights)
        is_reached[(*weight)->id] =
            dtype_is_float((*weight)->type.dtype) && (*weight)->type.shape.rank > 1;
    EACH (node, graph->nodes) {
        const Value *result = node_result(*node);
        if (!result || !node_has_marked_use(*node, is_reached))
            continue;
        if (matching->by_value[result->id] && !values_include(&returned, result) &&
            dtype_is_float(result->type.dtype))
            return has_other_dtype(matching, result);
        values_mark(&(*node)->outputs, is_reached);
    }
    return false;
}

// A graph fixes the types that its own framework returns, and our captures store each as it is.
static bool ran_as_declared(const Model *model, const TensorSet *capture, const Matching *matching)
{
    const Map *metadata = &capture->metadata;
    if (!same(map_get(metadata, FRAMEWORK_KEY), DIALECTS[model->dialect].framework) ||
        same(map_get(metadata, AUTOCAST_KEY), "true"))
        return false;
    EACH (input, model->graph->inputs) {
        const Key *key = matching->by_value[(*input)->id];
        if (key && (has_other_dtype(matching, *input) || key->data != key->stored))
            return false;
    }
    return true;
}

static void fix_types(const Model *model, const Matching *matching, Standing *standings)
{
    Values returned = model_returned(model);
    bool has_fault = false;
    EACH (output, returned) {
        Standing *standing = &standings[(*output)->id];
        standing->has_fixed_dtype = standing->has_fixed_rank = true;
        has_fault |= has_other_dtype(matching, *output);
    }
    EACH (key, matching->keys) {
        Standing *standing = (*key)->value ? &standings[(*key)->value->id] : NULL;
        if (!standing || !standing->key || is_only_near(*key))
            continue;
        standing->has_fixed_dtype |= has_fault; // which began wherever a dtype first differs
        // A module that gave the same elements cannot speak for the root's shape.
        if (standing->has_fixed_rank && same((*key)->module, "") && (*key)->data != (*key)->stored)
            standing->key = *key;
    }
}

Standing *standings_of(Arena *arena, const Model *model, const TensorSet *capture,
                       const Matching *matching, Precision precision)
{
    Standing *standings = NEW_ARRAY(arena, Standing, model->value_count);
    for (size_t id = 0; id < model->value_count; id++) {
        const Key *key = matching->by_value[id];
        standings[id] = (Standing){key ? captured_as_pairs(arena, key->data) : NULL, key};
    }
    find_masks(arena, model, standings);
    if (!precision && ran_as_declared(model, capture, matching) &&
        !has_other_weights(arena, model, matching))
        fix_types(model, matching, standings);
    return standings;
}
