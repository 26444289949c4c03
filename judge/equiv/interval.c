// What a value's elements lie in whatever the inputs, so that a trial gives it none that it cannot
// have. A rewrite may rely on that, as by dropping the Relu of a sigmoid.
//
// This is interval arithmetic over the last few nodes before the value, on what the schema says of
// their operators. An interval may be too wide, which at worst leaves a region unchecked. It is
// never too narrow, which could hide a difference.
#include "judge/equiv/trial.h"

enum { MOST_STEPS = 6, MOST_ELEMENTS_READ = 16 }; // back from the value; of a constant

static const Interval ANY = {-INFINITY, INFINITY};

static Interval of_value(const Value *value, int steps);

Interval view_interval(const View *view)
{
    Interval found = {INFINITY, -INFINITY};
    for (int64_t i = 0, count = shape_count(&view->shape); i < count; i++) {
        double x = cell_as_double(view_get(view, i), view->dtype);
        found = (Interval){fmin(found.lowest, x), fmax(found.highest, x)};
    }
    return found;
}

static Interval of_data(const Data *data)
{
    int64_t count = data_is_readable(data) ? shape_count(&data->view.shape) : 0;
    return count && count <= MOST_ELEMENTS_READ ? view_interval(&data->view) : ANY;
}

// `otherwise` is for an argument that is left out.
static Interval of_arg(const Node *node, size_t place, int steps, Interval otherwise)
{
    const Arg *arg = place < node->args.count ? &node->args.items[place] : &(Arg){0};
    switch (arg->kind) {
    case ARG_NONE: return otherwise;
    case ARG_VALUE: return of_value(arg->value, steps);
    case ARG_DATA: return of_data(arg->data);
    case ARG_INT: return (Interval){(double)arg->integer, (double)arg->integer};
    case ARG_FLOAT: return (Interval){arg->real, arg->real};
    default: return ANY;
    }
}

// To write in place changes no element of the result.
static bool is_a(const Node *node, const char *kind)
{
    char functional[OP_CAPACITY];
    return op_has_kind(op_functional_form(node->op, functional) ? functional : node->op, kind);
}

static Interval of_binary(const Node *node, Interval a, Interval b)
{
    if (is_a(node, "add"))
        return (Interval){a.lowest + b.lowest, a.highest + b.highest};
    if (is_a(node, "max"))
        return (Interval){fmax(a.lowest, b.lowest), fmax(a.highest, b.highest)};
    if (is_a(node, "min"))
        return (Interval){fmin(a.lowest, b.lowest), fmin(a.highest, b.highest)};
    if (is_a(node, "mul") && a.lowest >= 0 && b.lowest >= 0)
        return (Interval){a.lowest * b.lowest, a.highest * b.highest};
    bool is_even_power = is_a(node, "pow") && b.lowest == b.highest && fmod(b.lowest, 2) == 0;
    return is_even_power || (is_a(node, "mul") && reads_one_value_twice(node))
               ? (Interval){0, INFINITY}
               : ANY;
}

static Interval of_node(const Node *node, int steps)
{
    bool is_nonnegative = node_has_trait(node, TRAIT_NONNEGATIVE);
    if (node_has_trait(node, TRAIT_SQUASHES))
        return (Interval){is_nonnegative ? 0 : -1, 1};
    Interval x = of_arg(node, 0, steps, ANY);
    if (is_nonnegative || (is_a(node, "sum") && x.lowest >= 0))
        return (Interval){0, INFINITY};
    if (node_has_trait(node, TRAIT_BETWEEN) || is_a(node, "identity") || is_a(node, "reshape") ||
        is_a(node, "transpose"))
        return x;
    bool has_plain_bounds = node->args.count == 3 && !same(node->args.items[1].name, "max");
    if (has_plain_bounds && is_a(node, "clamp")) {
        Interval low = of_arg(node, 1, steps, (Interval){-INFINITY, -INFINITY}),
                 high = of_arg(node, 2, steps, (Interval){INFINITY, INFINITY});
        return (Interval){fmin(fmax(x.lowest, low.lowest), high.lowest),
                          fmin(fmax(x.highest, low.highest), high.highest)};
    }
    return node->args.count == 2 ? of_binary(node, x, of_arg(node, 1, steps, ANY)) : ANY;
}

// Of the places that a TopK or a sort gives.
static Interval of_places(const Node *node)
{
    const Arg *axis = node_given(node, node_arg(node, "axis") ? "axis" : "dim");
    if (!operand_at(node, 0) || (axis && axis->kind != ARG_INT))
        return ANY;
    const Shape *shape = &operand_at(node, 0)->type.shape;
    int64_t along = axis ? axis->integer : -1;
    along += along < 0 ? shape->rank : 0;
    bool is_known = along >= 0 && along < shape->rank && dim_is_known(shape->dims[along]);
    return (Interval){0, is_known ? (double)shape->dims[along] - 1 : INFINITY};
}

static Interval of_value(const Value *value, int steps)
{
    if (value->data)
        return of_data(value->data);
    // Integers wrap around, and a node's later results are something else, such as indices.
    const Node *node = value->producer;
    bool may_wrap = dtype_is_integer(value->type.dtype) && value->type.dtype != DTYPE_I64;
    if (node && value != node->outputs.items[0] && is_a(node, "sort"))
        return of_places(node);
    if (!node || !steps || may_wrap || value != node->outputs.items[0])
        return ANY;
    Interval found = of_node(node, steps - 1);
    return found.lowest <= found.highest ? found : ANY;
}

Interval value_interval(const Value *value)
{
    return value->producer ? of_value(value, MOST_STEPS) : ANY;
}
