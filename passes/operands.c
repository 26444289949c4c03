// An argument is found by its name or its place in the schema, however the node spells it. A
// constant is a weight or the result of a Constant node. What is not known before the model runs
// gives NULL, NaN or false, and never a guess.
#include "passes/operands.h"

#include "ir/schema/schema.h"

#include <math.h>

const Arg *operand(const Node *node, const char *names)
{
    EACH (arg, node->args) {
        const char *name = node_name_of(node, arg);
        if (arg->kind != ARG_NONE && name && word_index(names, name) >= 0)
            return arg;
    }
    return NULL;
}

const Arg *operand_at(const Node *node, int position)
{
    EACH (arg, node->args)
        if (arg->kind != ARG_NONE && node_place_of(node, arg) == position)
            return arg;
    return NULL;
}

Value *operand_value(const Node *node, const char *names)
{
    const Arg *arg = operand(node, names);
    return arg && arg->kind == ARG_VALUE ? arg->value : NULL;
}

double operand_number(const Rewriter *rw, const Node *node, const char *names, double fallback)
{
    const Arg *arg = operand(node, names);
    arg = arg ? arg : op_default(node->op, names, rw->opset);
    return arg ? number_of(rw, arg) : fallback;
}

bool operand_integers(const Rewriter *rw, const Node *node, const char *names, Shape *integers)
{
    const Arg *arg = operand(node, names);
    const View *view = arg && arg->kind == ARG_VALUE ? constant_of(rw, arg->value) : NULL;
    int64_t count = view && dtype_is_integer(view->dtype) ? shape_count(&view->shape)
                    : arg && arg->kind == ARG_LIST        ? (int64_t)arg->list.count
                                                          : -1;
    if (count < 0 || count > MAX_RANK)
        return false;
    *integers = (Shape){(int)count};
    for (int i = 0; i < count; i++) {
        if (!view && arg->list.items[i].kind != ARG_INT)
            return false;
        integers->dims[i] = view ? view_get(view, i).i : arg->list.items[i].integer;
    }
    return true;
}

const Data *stated_data(const Value *value, bool is_weight)
{
    const Node *node = value->producer;
    const Arg *stated = node && same(node->op, "onnx.Constant") ? node_arg(node, "value") : NULL;
    const Data *data = is_weight                            ? value->data
                       : stated && stated->kind == ARG_DATA ? stated->data
                                                            : NULL;
    return data && data_is_readable(data) ? data : NULL;
}

const View *constant_of(const Rewriter *rw, const Value *value)
{
    const Data *data = value ? stated_data(value, usage_of(rw, value)->is_weight) : NULL;
    return data ? &data->view : NULL;
}

double number_of(const Rewriter *rw, const Arg *arg)
{
    const View *view = arg->kind == ARG_VALUE ? constant_of(rw, arg->value) : NULL;
    if (view && shape_count(&view->shape) == 1)
        return view_number(view, 0);
    if (arg->kind == ARG_INT || arg->kind == ARG_BOOL)
        return (double)arg->integer;
    return arg->kind == ARG_FLOAT ? arg->real : NAN;
}

bool same_shape(const Shape *a, const Shape *b)
{
    bool equal = a->rank >= 0 && a->rank == b->rank;
    for (int axis = 0; equal && axis < a->rank; axis++)
        equal = same_dim(a->dims[axis], b->dims[axis]);
    return equal;
}

// Counts each axis from the start. Fails unless each of `rank` is there once.
static bool normalise_permutation(Shape *axes, int rank)
{
    unsigned seen = 0;
    for (int i = 0; i < axes->rank; i++) {
        if (axes->dims[i] < -rank || axes->dims[i] >= rank)
            return false;
        axes->dims[i] += axes->dims[i] < 0 ? rank : 0;
        seen |= 1U << axes->dims[i];
    }
    return axes->rank == rank && seen == (1U << rank) - 1;
}

Shape swap_of(int rank, int a, int b)
{
    Shape axes = {rank};
    for (int i = 0; i < rank; i++)
        axes.dims[i] = i == a ? b : i == b ? a : i;
    return axes;
}

Shape swap_of_last_axes(int rank)
{
    return swap_of(rank, rank - 2, rank - 1);
}

bool permutation_of(const Rewriter *rw, const Node *node, Shape *axes)
{
    const Value *x = operand_value(node, "data self");
    int rank = x ? rank_of(x) : RANK_UNKNOWN;
    if (rank < 0)
        return false;
    if (same(node->op, "aten.transpose.int")) {
        double a = operand_number(rw, node, "dim0", NAN), b = operand_number(rw, node, "dim1", NAN);
        if (!(a >= -rank && a < rank && b >= -rank && b < rank))
            return false;
        *axes = swap_of(rank, ((int)a + rank) % rank, ((int)b + rank) % rank);
        return true;
    }
    if (word_index("onnx.Transpose aten.permute.default aten.t.default", node->op) < 0)
        return false;
    if (operand(node, "perm dims"))
        return operand_integers(rw, node, "perm dims", axes) && normalise_permutation(axes, rank);
    *axes = (Shape){rank};
    for (int i = 0; i < rank; i++)
        axes->dims[i] = rank - 1 - i;
    return true;
}

Value *untransposed(const Rewriter *rw, const Value *value)
{
    Shape axes;
    if (!value->producer || !permutation_of(rw, value->producer, &axes) || axes.rank < 2)
        return NULL;
    Shape swap = swap_of_last_axes(axes.rank);
    return shapes_equal(&axes, &swap) ? operand_value(value->producer, "data self") : NULL;
}
