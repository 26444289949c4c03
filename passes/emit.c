// Each function here adds a node or a weight through the rewriter, in the form that the model's
// dialect and opset have for it. A result's type is given where that is easy, and is otherwise
// inferred after the sweep.
#include "passes/emit.h"

static const Shape SWAP_OF_HEADS_AND_TOKENS = {4, {0, 2, 1, 3}};

Arg arg_float(const Rewriter *rw, double real)
{
    return (Arg){.kind = ARG_FLOAT,
                 .real = round_to_float(real, DIALECTS[rw->model->dialect].float_dtype)};
}

Arg arg_integers(Rewriter *rw, const Shape *integers)
{
    Arg list = arg_list(rw->model, (size_t)integers->rank);
    for (int i = 0; i < integers->rank; i++)
        list.list.items[i] = arg_int(integers->dims[i]);
    return list;
}

Arg emit_number(Rewriter *rw, double number, DType dtype)
{
    return rw->is_onnx ? arg_value(emit_filled(rw, "constant", number, dtype, &(Shape){0}))
                       : arg_float(rw, number);
}

Value *emit_filled(Rewriter *rw, const char *word, double number, DType dtype, const Shape *shape)
{
    void *elements = NULL;
    Data *data = data_new(&rw->model->arena, dtype, shape, &elements);
    for (int64_t i = 0, count = shape_count(shape); i < count; i++)
        element_store(elements, i, dtype, float_cell(number));
    return rewrite_add_weight(rw, word, data);
}

Value *emit_integers(Rewriter *rw, const char *word, const Shape *integers)
{
    View view = view_packed(integers->dims, DTYPE_I64, &(Shape){1, {integers->rank}});
    return rewrite_add_weight(rw, word, data_copy(&rw->model->arena, &view, DTYPE_I64));
}

Node *cast_node(Model *model, const Node *origin, Value *x, DType dtype)
{
    bool is_onnx = model->dialect == DIALECT_ONNX;
    Arg args[] = {arg_value(x), is_onnx ? named("to", arg_int(dtype))
                                        : (Arg){"dtype", ARG_DTYPE, .dtype = dtype}};
    return node_derived(model, origin, is_onnx ? "onnx.Cast" : "aten.to.dtype", args, 2);
}

Value *emit_cast(Rewriter *rw, Value *x, DType dtype)
{
    const Node *cast = cast_node(rw->model, rw->node, x, dtype);
    return rewrite_add_node(rw, cast->op, cast->args.items, cast->args.count);
}

Value *emit_reduction(Rewriter *rw, const char *op, Value *x, int rank, int count)
{
    enum { AXES_AS_OPERAND_OPSET = 18 };
    Shape axes = {count};
    for (int i = 0; i < count; i++)
        axes.dims[i] = rank - count + i;
    if (!rw->is_onnx)
        return EMIT(rw, op, arg_value(x), named("dim", arg_integers(rw, &axes)),
                    named("keepdim", arg_bool(true)));
    return EMIT(rw, op, arg_value(x),
                rw->opset >= AXES_AS_OPERAND_OPSET ? arg_value(emit_integers(rw, "axes", &axes))
                                                   : named("axes", arg_integers(rw, &axes)));
}

Value *emit_permute(Rewriter *rw, Value *x, const Shape *axes)
{
    Value *y = EMIT(rw, rw->is_onnx ? "onnx.Transpose" : "aten.permute.default", arg_value(x),
                    named(rw->is_onnx ? "perm" : "dims", arg_integers(rw, axes)));
    if (rank_of(x) == axes->rank) {
        y->type = x->type;
        for (int i = 0; i < axes->rank; i++)
            y->type.shape.dims[i] = x->type.shape.dims[axes->dims[i]];
    }
    return y;
}

Value *emit_transposed(Rewriter *rw, Value *x)
{
    Value *source = untransposed(rw, x);
    Shape swap = swap_of_last_axes(rank_of(x));
    return source ? source : emit_permute(rw, x, &swap);
}

bool reshape_sizes(const Rewriter *rw, const Shape *from, const Shape *to, Shape *sizes)
{
    int inferred = 0;
    *sizes = *to;
    for (int axis = 0; axis < to->rank; axis++) {
        Dim dim = to->dims[axis];
        if (dim == 0)
            return false;
        if (dim_is_known(dim))
            continue;
        bool is_copied = rw->is_onnx && axis < from->rank && same_dim(from->dims[axis], dim);
        sizes->dims[axis] = is_copied ? 0 : -1;
        inferred += !is_copied;
    }
    return to->rank >= 0 && inferred <= 1;
}

Value *emit_reshape(Rewriter *rw, Value *x, const Shape *sizes)
{
    if (rw->is_onnx)
        return EMIT(rw, "onnx.Reshape", arg_value(x), arg_value(emit_integers(rw, "shape", sizes)));
    return EMIT(rw, "aten.reshape.default", arg_value(x), named("shape", arg_integers(rw, sizes)));
}

Value *emit_split_heads(Rewriter *rw, Value *x, Dim heads, Dim size)
{
    Value *split = emit_reshape(rw, x, &(Shape){4, {0, 0, heads, size}});
    if (rank_of(x) == 3)
        split->type = (Type){x->type.dtype, {4, {dim_of(x, 0), dim_of(x, 1), heads, size}}};
    return emit_permute(rw, split, &SWAP_OF_HEADS_AND_TOKENS);
}

Value *emit_joined_heads(Rewriter *rw, Value *x, Dim width)
{
    return emit_reshape(rw, emit_permute(rw, x, &SWAP_OF_HEADS_AND_TOKENS),
                        &(Shape){3, {0, 0, width}});
}

const char *microsoft_op(Rewriter *rw, const char *op)
{
    if (!model_opset(rw->model, "com.microsoft"))
        PUSH(&rw->model->arena, rw->model->opsets, ((Opset){"com.microsoft", 1}));
    return op;
}
