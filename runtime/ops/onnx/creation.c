// ONNX: constants, ranges and other new tensors.
#include "runtime/ops/math/creation.h"
#include "runtime/ops/call.h"

static Tensor *float_list(Eval *e, Call *c, const char *name)
{
    int count = call_length(c, name);
    Tensor **items = NEW_ARRAY(&e->record.arena, Tensor *, (size_t)count);
    for (int i = 0; i < count; i++)
        items[i] = t_full(e, DTYPE_F32, &(Shape){1, {1}}, call_float_at(c, name, i));
    return count ? t_concat(e, items, count, 0) : t_full(e, DTYPE_F32, &(Shape){1, {0}}, 0);
}

static Tensor *constant(Eval *e, Call *c)
{
    if (call_arg(c, "value_ints"))
        return t_ints(e, call_ints(c, "value_ints"));
    if (call_arg(c, "value_floats"))
        return float_list(e, c, "value_floats");
    if (call_arg(c, "value_int"))
        return t_cast(e, call_tensor(c, "value_int"), DTYPE_I64);
    if (call_arg(c, "value_float"))
        return t_cast(e, call_tensor(c, "value_float"), DTYPE_F32);
    return call_tensor(c, call_arg(c, "sparse_value") ? "sparse_value" : "value");
}

static Tensor *constant_of_shape(Eval *e, Call *c)
{
    Shape shape = eval_shape(e, call_ints(c, "input"));
    Tensor *value = call_optional(c, "value");
    return value ? t_broadcast(e, t_reshape(e, value, &(Shape){0}), &shape)
                 : t_full(e, DTYPE_F32, &shape, 0);
}

static Tensor *scalar_operand(Eval *e, Call *c, const char *name)
{
    return t_reshape(e, call_tensor(c, name), &(Shape){0});
}

static Tensor *range(Eval *e, Call *c)
{
    DType stash = call_dtype_or(c, "stash_type", DTYPE_F32), dtype = call_tensor(c, "start")->dtype;
    if ((dtype == DTYPE_F16 || dtype == DTYPE_BF16) && stash != DTYPE_F32 && stash != DTYPE_F64) {
        eval_unsupported(e, "counting in 16 bits is not supported, as its sums may stall");
        return call_tensor(c, "start");
    }
    return math_range(e, scalar_operand(e, c, "start"), scalar_operand(e, c, "limit"),
                      scalar_operand(e, c, "delta"));
}

static Tensor *eye_like(Eval *e, Call *c)
{
    Tensor *x = call_tensor(c, "input");
    if (t_rank(x) != 2)
        return eval_fail(e, "its operand has rank %d, and must be a matrix", t_rank(x));
    Tensor *offsets = math_diagonal_offsets(e, t_dim(e, x, 0), t_dim(e, x, 1));
    return t_cast(e, t_equal(e, offsets, t_int(e, call_int(c, "k"))),
                  call_dtype_or(c, "dtype", x->dtype));
}

static Tensor *one_hot(Eval *e, Call *c)
{
    Tensor *indices = t_cast(e, call_tensor(c, "indices"), DTYPE_I64),
           *depth = t_cast(e, scalar_operand(e, c, "depth"), DTYPE_I64),
           *values = t_reshape(e, call_tensor(c, "values"), &(Shape){1, {2}});
    Ints depths = t_read_ints(e, depth);
    if (eval_failed(e))
        return indices;
    if (c->opset >= 11) // an index may count from the end
        indices = t_where(e, t_less(e, indices, t_int(e, 0)), t_add(e, indices, depth), indices);
    return t_where(e, math_one_hot(e, indices, depths.items[0], call_int(c, "axis")),
                   t_slice(e, values, 0, 1, 1, 1), t_slice(e, values, 0, 0, 1, 1));
}

const Operator ONNX_CREATION[] = {
    {"Constant", constant}, {"ConstantOfShape", constant_of_shape},
    {"Range", range},       {"EyeLike", eye_like},
    {"OneHot", one_hot},    {0},
};
