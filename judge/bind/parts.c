// A part of a value, such as `logits[:, -1]`, is a value of its own: slices are added to the graph,
// and nothing there reads them. So the part is scored, explained and extracted as any value is, and
// the whole stays uncaptured.
#include "judge/bind/matcher.h"

enum { OPSET_OF_NEGATIVE_INDICES = 11 };

// Their nodes are known by these very pointers.
static const char PART_NODE[] = "part", LAST_ROWS_NODE[] = "last rows";

static bool is_part_node(const Node *node)
{
    return node && (node->name == PART_NODE || node->name == LAST_ROWS_NODE);
}

bool is_last_rows(const Value *value)
{
    return value->producer && value->producer->name == LAST_ROWS_NODE &&
           !is_part_node(value->producer->args.items[0].value->producer);
}

const Value *whole_of_part(const Value *value)
{
    const Value *whole = NULL;
    while (is_part_node(value->producer))
        value = whole = value->producer->args.items[0].value;
    return whole;
}

bool range_takes_all(AxisRange range)
{
    return !range.is_index && range.start == 0 && range.end == INT64_MAX && range.stride == 1;
}

// ONNX takes as a tensor what PyTorch takes as a number.
static void add_number(Model *model, Node *node, int64_t number, const Shape *shape)
{
    Arg arg = {.kind = ARG_INT, .integer = number};
    if (starts_with(node->op, "onnx.")) {
        arg = arg_value(
            value_new(model, arena_format(&model->arena, "part_bound_%zu", model->value_count)));
        arg.value->label = arg.value->name;
        arg.value->data = data_copy(&model->arena, &(View){&number, DTYPE_I64, *shape}, DTYPE_I64);
        arg.value->type = data_type(arg.value->data);
        PUSH(&model->arena, model->graph->weights, arg.value);
    }
    PUSH(&model->arena, node->args, arg);
}

// In the graph's own dialect if it can be, so that an extracted case is a valid model.
static Node *range_node(Model *model, Value *x, int axis, AxisRange range)
{
    bool is_onnx = model_opset(model, "onnx") >= OPSET_OF_NEGATIVE_INDICES;
    Node *node = node_new(model, range.is_index ? (is_onnx ? "onnx.Gather" : "aten.select.int")
                                                : (is_onnx ? "onnx.Slice" : "aten.slice.Tensor"));
    PUSH(&model->arena, node->args, arg_value(x));
    Shape shape = {!range.is_index, {1}};
    if (!is_onnx)
        add_number(model, node, axis, &shape);
    add_number(model, node, range.start, &shape);
    if (range.is_index && is_onnx)
        PUSH(&model->arena, node->args, ((Arg){"axis", ARG_INT, .integer = axis}));
    if (range.is_index)
        return node;
    add_number(model, node, range.end, &shape);
    if (is_onnx)
        add_number(model, node, axis, &shape);
    add_number(model, node, range.stride, &shape);
    return node;
}

static Type type_of_range(Type type, int axis, AxisRange range)
{
    Dim *size = &type.shape.dims[axis];
    if (range.is_index) {
        memmove(size, size + 1, (size_t)(--type.shape.rank - axis) * sizeof *size);
    } else if (dim_is_known(*size)) {
        int64_t start = range.start < 0 ? MAX(0, *size + range.start) : range.start,
                end = range.end < 0 ? *size + range.end : MIN(range.end, *size);
        *size = MAX(0, end - start + range.stride - 1) / range.stride;
    } else {
        *size = DIM_UNKNOWN;
    }
    return type;
}

// The node goes right after the one that computes `x`, among the parts that are there already.
// As in [batch, tokens, features], or in [tokens, features] where the graph takes a list of ids.
static bool is_axis_of_tokens(const Model *model, const Value *x, int axis)
{
    bool takes_list = false;
    EACH (input, model->graph->inputs)
        takes_list |= (*input)->type.shape.rank == 1 && !dtype_is_float((*input)->type.dtype);
    return axis == x->type.shape.rank - 2 && (axis == 1 || (axis == 0 && takes_list));
}

static Value *add_range(Model *model, Value *x, int axis, AxisRange range, const char *name)
{
    Nodes *nodes = &model->graph->nodes;
    size_t place = nodes->count;
    while (place > 0 && nodes->items[place - 1] != x->producer)
        place--;
    for (size_t i = place; i < nodes->count && is_part_node(nodes->items[i]); i++)
        if (same(node_result(nodes->items[i])->name, name))
            return node_result(nodes->items[i]);

    Node *node = range_node(model, x, axis, range);
    bool reaches_end =
        range.is_index ? range.start == -1 : range.end == INT64_MAX && range.stride == 1;
    node->name = reaches_end && is_axis_of_tokens(model, x, axis) ? LAST_ROWS_NODE : PART_NODE;
    node->scope = x->producer ? x->producer->scope : NULL;
    Value *part = value_new(model, arena_string(&model->arena, name));
    part->label = arena_format(&model->arena, "%s.part_%zu", x->label, part->id);
    part->type = type_of_range(x->type, axis, range);
    node_add_output(model, node, part);
    PUSH(&model->arena, *nodes, node);
    memmove(nodes->items + place + 1, nodes->items + place,
            (nodes->count - 1 - place) * sizeof(Node *));
    nodes->items[place] = node;
    return part;
}

// The last axis goes first, so that an index moves no axis that is still to come.
const Value *model_add_part(Model *model, const Value *whole, const Subscript *subscript)
{
    Value *part = (Value *)whole;
    Subscript so_far = *subscript;
    for (int place = 0; place < so_far.count; place++)
        so_far.ranges[place] = (AxisRange){0, INT64_MAX, 1};
    for (int place = so_far.count; place-- > 0;) {
        AxisRange range = so_far.ranges[place] = subscript->ranges[place];
        if (range_takes_all(range))
            continue;
        Text name = {0};
        text_add(&name, whole->label);
        subscript_print(&name, &so_far);
        part = add_range(model, part, subscript_axis(subscript, place, whole->type.shape.rank),
                         range, name.chars);
        text_free(&name);
    }
    return part;
}
