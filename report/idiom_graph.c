// The node that gives an idiom's result is replaced, and then whatever nothing needs any more is
// dropped. So a node of an idiom stays if its result is also used elsewhere.
#include "report/idiom_graph.h"

#include "ir/schema/schema.h"
#include "ir/text/ir_text.h"
#include "ir/walk.h"
#include "passes/emit.h"

#include <math.h>
#include <stdlib.h>

#define NAMESPACE "idiom."

typedef struct Collapser {
    Arena *arena;
    const Model *model;
    // By value id.
    const Idiom **idioms; // of its result
    Value **originals;    // of a plain copy
    const Data **constants;
    Node *node; // that is being made
} Collapser;

bool node_is_idiom(const Node *node)
{
    return starts_with(node->op, NAMESPACE);
}

static Value *original(const Collapser *c, Value *value)
{
    return c->originals[value->id] ? c->originals[value->id] : value;
}

static Arg shown_arg(Collapser *c, Arg arg)
{
    if (arg.kind == ARG_LIST && arg.list.count) {
        arg.list.items = arena_copy(c->arena, arg.list.items, arg.list.count * sizeof(Arg));
        for (size_t i = 0; i < arg.list.count; i++)
            arg.list.items[i] = shown_arg(c, arg.list.items[i]);
    }
    if (arg.kind != ARG_VALUE)
        return arg;
    const Data *data = c->constants[original(c, arg.value)->id];
    return data ? (Arg){arg.name, ARG_DATA, .data = (Data *)data}
                : named(arg.name, arg_value(original(c, arg.value)));
}

static void add(Collapser *c, const char *name, Arg arg)
{
    PUSH(c->arena, c->node->args, named(name, shown_arg(c, arg)));
}

// To six digits, which f32 keeps: a scale that was split between two factors is then whole again.
static void add_number(Collapser *c, const char *name, double number)
{
    double shown = strtod(arena_format(c->arena, "%.6g", number), NULL);
    DType dtype = DIALECTS[c->model->dialect].float_dtype;
    if (!isnan(number))
        add(c, name, (Arg){.kind = ARG_FLOAT, .real = round_to_float(shown, dtype)});
}

static void add_size(Collapser *c, const char *name, Dim size)
{
    if (dim_is_known(size))
        add(c, name, arg_int(size));
}

static void add_norm(Collapser *c, const NormConstants *norm)
{
    add_number(c, "epsilon", norm->epsilon);
    if (norm->axes > 1)
        add_size(c, "axes", norm->axes);
    if (norm->gain_offset)
        add_number(c, "gain_offset", norm->gain_offset);
}

static void add_rotary(Collapser *c, const RotaryConstants *rotary)
{
    if (isnan(rotary->base))
        add(c, "base",
            arg_text(rotary->frequencies == FREQUENCIES_OTHER ? "none fits" : "unknown"));
    else
        add_number(c, rotary->is_approximate ? "base_about" : "base", rotary->base);
    if (rotary->frequencies == FREQUENCIES_SCALED &&
        rotary->first_slowdown == rotary->last_slowdown)
        add_number(c, "slowed_by", rotary->first_slowdown);
    else if (rotary->frequencies == FREQUENCIES_SCALED)
        add(c, "slowed_by",
            arg_text(arena_format(c->arena, "%.4g for the first pair, %.4g for the last",
                                  rotary->first_slowdown, rotary->last_slowdown)));
    if (rotary->amplitude != 1)
        add_number(c, "amplitude", rotary->amplitude);
    add(c, "pairs", arg_text(rotary->is_interleaved ? "interleaved" : "halves"));
    add_size(c, "size", rotary->size);
}

static void add_attention(Collapser *c, const AttentionConstants *a)
{
    static const char *const SEES[] = {
        [SEES_UNKNOWN] = "unknown", [SEES_ALL] = "full", [SEES_EARLIER] = "causal"};
    add_size(c, "heads", a->heads);
    add_size(c, "kv_heads", a->kv_heads);
    add_size(c, "head_size", a->head_size);
    add_number(c, "scale", a->scale);
    if (a->soft_cap)
        add_number(c, "soft_cap", a->soft_cap);
    add(c, "mask",
        arg_text(arena_format(c->arena, "%s%s%s", SEES[a->visibility],
                              a->has_input_mask ? ", from inputs" : "",
                              a->has_bias ? ", with a bias" : "")));
    if (a->window && a->visibility == SEES_EARLIER)
        add_size(c, "window", a->window);
    if (a->has_transposed_keys)
        add(c, "keys", arg_text("transposed"));
}

static void add_mlp(Collapser *c, const MlpConstants *mlp)
{
    static const char *const NAMES[] = {[MLP_RELU] = "relu",
                                        [MLP_SILU] = "silu",
                                        [MLP_GELU] = "gelu",
                                        [MLP_GELU_TANH] = "gelu_tanh"};
    add(c, "activation", arg_text(NAMES[mlp->activation]));
    add_size(c, "width", mlp->width);
    if (mlp->packing)
        add(c, "gate", arg_text(mlp->packing == PACKED_GATE_FIRST ? "first half" : "second half"));
}

static void fill_idiom(Collapser *c, const Idiom *idiom)
{
    c->node->op = arena_format(c->arena, NAMESPACE "%s", idiom_name(idiom->kind));
    c->node->scope = idiom->core->scope;
    c->node->line = idiom->core->line;
    size_t count = MAX_IDIOM_OPERANDS;
    while (!idiom->operands[count - 1])
        count--;
    for (size_t i = 0; i < count; i++)
        add(c, NULL, arg_value(idiom->operands[i]));
    switch (idiom->kind) {
    case IDIOM_ROTARY: add_rotary(c, &idiom->rotary); break;
    case IDIOM_ATTENTION: add_attention(c, &idiom->attention); break;
    case IDIOM_GATED_MLP:
    case IDIOM_ACTIVATION: add_mlp(c, &idiom->mlp); break;
    default: add_norm(c, &idiom->norm);
    }
    if (idiom->dtype != idiom->result->type.dtype)
        add(c, "computes_in", (Arg){.kind = ARG_DTYPE, .dtype = idiom->dtype});
}

// A fused node that also takes a cache or a skip says more as it is.
static bool tells_all(const Idiom *idiom)
{
    bool does = true;
    if (idiom->is_fused)
        EACH_OPERAND (operand, idiom->core) {
            bool is_listed = false;
            for (size_t i = 0; i < MAX_IDIOM_OPERANDS; i++)
                is_listed |= idiom->operands[i] == operand;
            EACH (node, idiom->nodes)
                is_listed |= *node == operand->producer;
            does &= is_listed;
        }
    return does;
}

static bool lies_within(const Idiom *idiom, const bool *is_made)
{
    EACH (node, idiom->nodes)
        if (!node_has_marked_result(*node, is_made))
            return false;
    return true;
}

static void note_constant(Collapser *c, const Value *value, bool is_weight)
{
    const Data *data = value ? stated_data(value, is_weight) : NULL;
    if (data && ir_data_is_small(data) &&
        (!dtype_is_float(data->view.dtype) || shape_count(&data->view.shape) == 1))
        c->constants[value->id] = data;
}

// Sizes that are computed say no more than the result's type does, and take many nodes to say it.
static bool has_computed_sizes(const Collapser *c, const Node *node)
{
    const Value *result = node_result(node);
    if ((!op_has_kind(node->op, "reshape") && !op_has_kind(node->op, "expand")) || !result ||
        !node_operand(node, 0) || !same_shape(&result->type.shape, &result->type.shape))
        return false;
    EACH_ARG (arg, node)
        if (arg != node->args.items && arg->kind == ARG_VALUE &&
            !c->constants[original(c, arg->value)->id])
            return true;
    return false;
}

static Node *shown_node(Collapser *c, const Node *node)
{
    const Value *result = node_result(node);
    c->node = arena_copy(c->arena, node, sizeof *node);
    c->node->args = (Args){0};
    if (result && c->idioms[result->id])
        fill_idiom(c, c->idioms[result->id]);
    else if (has_computed_sizes(c, node))
        add(c, NULL, node->args.items[0]);
    else
        EACH (arg, node->args)
            add(c, arg->name, *arg);
    return c->node;
}

// A node that the model itself never used stays, since it may write in place.
static void drop_unneeded(Arena *arena, Graph *graph, const Model *model)
{
    bool *was_used = NEW_ARRAY(arena, bool, model->value_count),
         *is_used = NEW_ARRAY(arena, bool, model->value_count);
    EACH (node, model->graph->nodes)
        node_mark_uses(*node, was_used);
    values_mark(&graph->outputs, is_used);
    for (size_t i = graph->nodes.count; i-- > 0;) {
        Node *node = graph->nodes.items[i];
        if (node_has_marked_result(node, is_used) || !node_has_marked_result(node, was_used))
            node_mark_uses(node, is_used);
        else
            graph->nodes.items[i] = NULL;
    }
    graph_compact(graph);
}

Model model_by_idioms(Arena *arena, const Model *model, const Idioms *idioms)
{
    size_t count = model->value_count;
    Collapser c = {arena, model, NEW_ARRAY(arena, const Idiom *, count),
                   NEW_ARRAY(arena, Value *, count), NEW_ARRAY(arena, const Data *, count)};
    bool *is_made = NEW_ARRAY(arena, bool, count);
    EACH (node, model->graph->nodes)
        values_mark(&(*node)->outputs, is_made);
    EACH (idiom, *idioms)
        if (tells_all(idiom) && lies_within(idiom, is_made))
            c.idioms[idiom->result->id] = idiom;
    EACH (weight, model->graph->weights)
        note_constant(&c, *weight, true);
    Model shown = *model;
    shown.graph = arena_copy(arena, model->graph, sizeof(Graph));
    shown.graph->nodes = (Nodes){0};
    EACH (node, model->graph->nodes) {
        Value *result = node_result(*node);
        note_constant(&c, result, false);
        if (node_is_copy(*node))
            c.originals[result->id] = original(&c, node_operand(*node, 0));
        if (result || !starts_with((*node)->op, "aten._assert"))
            PUSH(arena, shown.graph->nodes, shown_node(&c, *node));
    }
    drop_unneeded(arena, shown.graph, model);
    return shown;
}
