// ONNX: constants, shapes, views and indexing.
#include "runtime/ops/call.h"
#include "runtime/ops/math/math.h"

static Tensor *identity(Eval *e, Call *c)
{
    (void)e;
    return call_tensor(c, "input");
}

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

static Tensor *shape_of(Eval *e, Call *c)
{
    Shape shape = *t_shape(call_tensor(c, "data"));
    return math_slice(e, t_ints(e, (Ints){shape.rank, shape.dims}), 0, call_int(c, "start", 0),
                      call_int(c, "end", shape.rank), 1);
}

static Tensor *reshape(Eval *e, Call *c)
{
    Tensor *x = call_tensor(c, "data");
    Shape shape = eval_shape(e, t_read_ints(e, call_tensor(c, "shape")));
    bool zero_copies = !call_int(c, "allowzero", 0);
    for (int axis = 0; axis < shape.rank; axis++)
        if (zero_copies && shape.dims[axis] == 0)
            shape.dims[axis] = t_dim(e, x, axis);
    return math_reshape(e, x, shape);
}

static Tensor *flatten(Eval *e, Call *c)
{
    Tensor *x = call_tensor(c, "input");
    Dim given = call_int(c, "axis", 1);
    int axis = given == t_rank(x) ? t_rank(x) : eval_axis(e, given, t_rank(x));
    return t_merge_axes(e, t_merge_axes(e, x, axis, t_rank(x)), 0, axis);
}

static Tensor *squeeze(Eval *e, Call *c)
{
    Tensor *x = call_tensor(c, "data");
    Ints given = call_ints(c, "axes");
    Axes axes = eval_axes(e, given, t_rank(x));
    if (!given.count && !shape_is_static(t_shape(x)))
        return eval_fail(e, "which axes have size 1 is not known");
    for (int axis = 0; !given.count && axis < t_rank(x); axis++)
        axes |= (Axes)(t_dim(e, x, axis) == 1) << axis;
    return t_squeeze(e, x, axes);
}

static Tensor *unsqueeze(Eval *e, Call *c)
{
    Tensor *x = call_tensor(c, "data");
    Ints axes = call_ints(c, "axes");
    return t_unsqueeze(e, x, eval_axes(e, axes, t_rank(x) + axes.count));
}

static Tensor *transpose(Eval *e, Call *c)
{
    Tensor *x = call_tensor(c, "data");
    Dim reversed[MAX_RANK];
    for (int axis = 0; axis < t_rank(x); axis++)
        reversed[axis] = t_rank(x) - 1 - axis;
    return t_permute(e, x,
                     call_arg(c, "perm") ? call_ints(c, "perm") : (Ints){t_rank(x), reversed});
}

static Tensor *expand(Eval *e, Call *c)
{
    Tensor *x = call_tensor(c, "input");
    Shape wanted = eval_shape(e, t_read_ints(e, call_tensor(c, "shape")));
    Shape shape = record_broadcast(&e->record, t_shape(x), &wanted);
    return t_broadcast(e, x, &shape);
}

static Tensor *concat(Eval *e, Call *c)
{
    Tensors parts = call_tensors(c, NULL);
    return t_concat(e, parts.items, parts.count, call_int(c, "axis", 1));
}

static Tensor *split(Eval *e, Call *c)
{
    Tensor *x = call_tensor(c, "input");
    int axis = eval_axis(e, call_int(c, "axis", 0), t_rank(x)), count = (int)c->node->outputs.count;
    Ints sizes = call_ints(c, "split");
    if (call_int(c, "num_outputs", count) != count)
        return eval_fail(e, "its num_outputs is not the number of its outputs");
    if (!sizes.count)
        sizes = math_equal_pieces(e, t_dim(e, x, axis),
                                  dim_ceil_div(e->record.symbols, t_dim(e, x, axis), count), count);
    return call_set_results(c, (Tensors){sizes.count, math_split(e, x, axis, sizes)});
}

static Tensor *slice(Eval *e, Call *c)
{
    Tensor *x = call_tensor(c, "data");
    Ints starts = call_ints(c, "starts"), ends = call_ints(c, "ends");
    Ints axes = call_ints(c, "axes"), steps = call_ints(c, "steps");
    if (ends.count != starts.count || (axes.count && axes.count != starts.count) ||
        (steps.count && steps.count != starts.count))
        return eval_fail(e, "its starts, ends, axes and steps differ in length");
    eval_axes(e, axes, t_rank(x));
    for (int i = 0; i < starts.count && !eval_failed(e); i++)
        x = math_slice(e, x, axes.count ? axes.items[i] : i, starts.items[i], ends.items[i],
                       steps.count ? steps.items[i] : 1);
    return x;
}

static Tensor *gather(Eval *e, Call *c)
{
    return math_take(e, call_tensor(c, "data"), call_tensor(c, "indices"), call_int(c, "axis", 0));
}

static Tensor *gather_elements(Eval *e, Call *c)
{
    return math_gather_elements(e, call_tensor(c, "data"), call_tensor(c, "indices"),
                                call_int(c, "axis", 0));
}

static Tensor *scatter_nd(Eval *e, Call *c)
{
    static const Function COMBINE[] = {FN_COPY, FN_ADD, FN_MUL, FN_MAX, FN_MIN};
    Tensor *x = call_tensor(c, "data"), *indices = call_tensor(c, "indices"), *columns[MAX_RANK];
    Dim depth = t_dim(e, indices, -1);
    if (eval_failed(e) || depth < 1 || depth > t_rank(x))
        return eval_fail(e, "its indices do not fit the rank of its data");
    for (int i = 0; i < depth; i++)
        columns[i] = t_squeeze(e, t_slice(e, indices, -1, i, 1, 1), 1U << (t_rank(indices) - 1));
    return math_put_at(e, x, (int)depth, math_position(e, x, columns, (int)depth),
                       call_tensor(c, "updates"),
                       COMBINE[call_choice(c, "reduction", "none add mul max min")]);
}

const Operator ONNX_LAYOUT[] = {
    {"Constant", "| value sparse_value value_float value_floats value_int value_ints", constant},
    {"ConstantOfShape", "input | value", constant_of_shape},
    {"Shape", "data | start end", shape_of},
    {"Identity", "input", identity, ROLE_MOVES},
    {"Reshape", "data shape | allowzero", reshape, ROLE_MOVES},
    {"Flatten", "input | axis", flatten, ROLE_MOVES},
    {"Squeeze", "data axes", squeeze, ROLE_MOVES},
    {"Unsqueeze", "data axes", unsqueeze, ROLE_MOVES},
    {"Transpose", "data | perm", transpose, ROLE_MOVES},
    {"Expand", "input shape", expand, ROLE_MOVES},
    {"Concat", "* axis", concat, ROLE_MOVES},
    {"Split", "input split | axis num_outputs", split, ROLE_MOVES},
    {"Slice", "data starts ends axes steps", slice, ROLE_MOVES},
    {"Gather", "data indices | axis", gather, ROLE_MOVES},
    {"GatherElements", "data indices | axis", gather_elements, ROLE_MOVES},
    {"ScatterND", "data indices updates | reduction", scatter_nd},
    {0},
};
