#include "passes/operands.h"

#include "runtime/ops/operators.h"

#include <math.h>

static const char *signature_of(const Rewriter *rw, const Node *node)
{
    const Operator *op = operators_find(&rw->operators, node->op);
    return op ? op->signature : "";
}

static int position_of(const char *signature, const Node *node, const Arg *arg)
{
    return arg->name ? word_index(signature, arg->name) : (int)(arg - node->args.items);
}

static bool is_named(const char *signature, const Node *node, const Arg *arg, const char *names)
{
    if (arg->name)
        return word_index(names, arg->name) >= 0;
    for (const Arg *before = node->args.items; before < arg && *signature; before++) {
        signature += strcspn(signature, " ");
        signature += *signature == ' ';
    }
    char name[64] = "";
    memcpy(name, signature, MIN(strcspn(signature, " "), sizeof name - 1));
    return name[0] && word_index(names, name) >= 0;
}

const Arg *operand(const Rewriter *rw, const Node *node, const char *names)
{
    const char *signature = signature_of(rw, node);
    EACH (arg, node->args)
        if (arg->kind != ARG_NONE && is_named(signature, node, arg, names))
            return arg;
    return NULL;
}

const Arg *operand_at(const Rewriter *rw, const Node *node, int position)
{
    const char *signature = signature_of(rw, node);
    EACH (arg, node->args)
        if (arg->kind != ARG_NONE && position_of(signature, node, arg) == position)
            return arg;
    return NULL;
}

bool operands_are_among(const Rewriter *rw, const Node *node, int count, const char *names)
{
    const char *signature = signature_of(rw, node);
    EACH (arg, node->args) {
        int position = position_of(signature, node, arg);
        if (arg->kind != ARG_NONE && (position < 0 || position >= count) &&
            !is_named(signature, node, arg, names))
            return false;
    }
    return true;
}

Value *operand_value(const Rewriter *rw, const Node *node, const char *names)
{
    const Arg *arg = operand(rw, node, names);
    return arg && arg->kind == ARG_VALUE ? arg->value : NULL;
}

double operand_number(const Rewriter *rw, const Node *node, const char *names, double fallback)
{
    const Arg *arg = operand(rw, node, names);
    return arg ? number_of(rw, arg) : fallback;
}

bool operand_integers(const Rewriter *rw, const Node *node, const char *names, Shape *integers)
{
    const Arg *arg = operand(rw, node, names);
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
    const Value *x = operand_value(rw, node, "data self");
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
    if (operand(rw, node, "perm dims"))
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
    return shapes_equal(&axes, &swap) ? operand_value(rw, value->producer, "data self") : NULL;
}
