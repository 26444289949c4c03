// What a weight is for, and the scale at which that keeps activations near 1. With any one scale
// for all, a deep model's softmaxes saturate or its variances go below 0, and faults hide there.
//
// The nodes are read backwards. One that only moves elements hands its result's use on to its
// operands, and a call hands on the uses of its function's inputs.
#include "judge/weights/originals.h"

#include "ir/schema/schema.h"
#include "ir/walk.h"

#include <math.h>

static const char *parameter_of(const Node *node, const Arg *arg)
{
    const char *name = node_name_of(node, arg);
    return name ? name : "";
}

static int64_t fan_in_of(const Node *node, const Arg *factor)
{
    const Shape *shape = &factor->value->type.shape;
    if (shape->rank < 2 || !shape_is_static(shape))
        return 0;
    if (op_has_kind(node->op, "linear") || op_has_kind(node->op, "conv"))
        return shape_span(shape, 1, shape->rank);
    const Arg *transposes = node_given(node, "transB");
    bool sums_rows = word_index("other mat2 batch2 B", parameter_of(node, factor)) >= 0 &&
                     !(transposes && transposes->kind == ARG_INT && transposes->integer);
    return shape->dims[shape->rank - 1 - sums_rows];
}

static WeightUse use_by(const Node *node, const Arg *operand, WeightUse of_result)
{
    const char *parameter = parameter_of(node, operand);
    bool is_first = operand == node->args.items;
    if (op_has_kind(node->op, "sqrt") || op_has_kind(node->op, "rsqrt") ||
        ends_with(parameter, "_var"))
        return (WeightUse){ROLE_POSITIVE};
    if (node_has_trait(node, TRAIT_PRODUCT))
        return operand->value->type.shape.rank == 1
                   ? (WeightUse){ROLE_OFFSET}
                   : (WeightUse){ROLE_FACTOR, fan_in_of(node, operand)};
    if (node_has_trait(node, TRAIT_MOVES))
        return is_first && node_has_trait(node, TRAIT_LOOKUP) && of_result.role <= ROLE_TABLE
                   ? (WeightUse){ROLE_TABLE}
                   : of_result;
    if (node_has_trait(node, TRAIT_ADDS))
        return (WeightUse){of_result.role == ROLE_POSITIVE ? ROLE_POSITIVE : ROLE_OFFSET};
    if (word_index("bias beta B running_mean input_mean", parameter) >= 0 &&
        !op_has_kind(node->op, "mul") && !op_has_kind(node->op, "div"))
        return (WeightUse){ROLE_OFFSET};
    if (op_has_kind(node->op, "mul") && of_result.role == ROLE_FACTOR && is_first)
        return of_result;
    return (WeightUse){schema_of(node->op) ? ROLE_GAIN : ROLE_UNKNOWN};
}

static void note_use(WeightUse *known, WeightUse use, size_t place)
{
    *known = use.role > known->role ? use : *known;
    known->first = place;
}

static void note_node(WeightUse *uses, const Node *node, const Graph *callee, size_t place)
{
    WeightUse of_result = node_result(node) ? uses[node_result(node)->id] : (WeightUse){0};
    bool joins =
        node->args.count && node->args.items->kind == ARG_LIST && node_has_trait(node, TRAIT_MOVES);
    EACH_OPERAND (operand, node)
        note_use(&uses[operand->id], joins ? of_result : (WeightUse){0}, place);
    size_t inputs = 0;
    EACH (arg, node->args) {
        if (arg->kind != ARG_VALUE)
            continue;
        note_use(&uses[arg->value->id],
                 callee && inputs < callee->inputs.count ? uses[callee->inputs.items[inputs]->id]
                                                         : use_by(node, arg, of_result),
                 place);
        inputs++;
    }
}

static void note_graph(WeightUse *uses, const Map *functions, const Graph *graph)
{
    EACH (output, graph->outputs)
        uses[(*output)->id].first = graph->nodes.count + 1;
    for (size_t place = graph->nodes.count; place > 0; place--) {
        const Node *node = graph->nodes.items[place - 1];
        EACH_ARG (arg, node)
            if (arg->kind == ARG_REGION)
                note_graph(uses, functions, arg->region);
        note_node(uses, node, map_get(functions, node->op), place);
    }
}

WeightUse *weight_uses(Arena *arena, const Model *model)
{
    WeightUse *uses = NEW_ARRAY(arena, WeightUse, model->value_count);
    Map functions = {0};
    EACH (function, model->functions) {
        note_graph(uses, &functions, function->body);
        map_put(arena, &functions, function->body->name, function->body);
    }
    note_graph(uses, &functions, model->graph);
    return uses;
}

WeightScale weight_scale(WeightUse use, const Shape *shape)
{
    // Its variance is 1, since that of a uniform number is a third of the square of its reach.
    const WeightScale unit = {0, sqrt(3)};
    // A gain or an offset is far enough from 1 or 0 that to drop it shows even in bf16.
    const WeightScale gain = {1, 0.5}, offset = {0, 0.5};
    bool is_matrix = shape->rank > 1 && shape_count(shape) > shape->dims[shape->rank - 1];
    switch (use.role) {
    case ROLE_OFFSET: return offset;
    case ROLE_TABLE: return unit;
    case ROLE_GAIN:
    case ROLE_POSITIVE: return gain;
    case ROLE_UNKNOWN:
    case ROLE_FACTOR: break;
    }
    if (use.role == ROLE_UNKNOWN && !is_matrix)
        return gain;
    int64_t fan_in = use.fan_in ? use.fan_in : is_matrix ? shape->dims[shape->rank - 1] : 1;
    return (WeightScale){0, unit.reach / sqrt((double)MAX(fan_in, 1))};
}
