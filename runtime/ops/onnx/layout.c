// ONNX: shapes, views, joining, repeating and padding.
#include "runtime/ops/call.h"
#include "runtime/ops/math/math.h"
#include "runtime/ops/math/padding.h"

static Tensor *shape_of(Eval *e, Call *c)
{
    Shape shape = *t_shape(call_tensor(c, "data"));
    return math_slice(e, t_ints(e, (Ints){shape.rank, shape.dims}), 0, call_int(c, "start"),
                      call_int_or(c, "end", shape.rank), 1);
}

static Tensor *size_of(Eval *e, Call *c)
{
    return t_cast(e, t_int(e, t_count(e, call_tensor(c, "data"), ~0U)), DTYPE_I64);
}

static Tensor *reshape(Eval *e, Call *c)
{
    Tensor *x = call_tensor(c, "data");
    Shape shape = eval_shape(e, t_read_ints(e, call_tensor(c, "shape")));
    bool zero_copies = !call_int(c, "allowzero");
    for (int axis = 0; axis < shape.rank; axis++)
        if (zero_copies && shape.dims[axis] == 0)
            shape.dims[axis] = t_dim(e, x, axis);
    return math_reshape(e, x, shape);
}

static Tensor *flatten(Eval *e, Call *c)
{
    Tensor *x = call_tensor(c, "input");
    Dim given = call_int(c, "axis");
    int axis = given == t_rank(x) ? t_rank(x) : eval_axis(e, given, t_rank(x));
    return t_merge_axes(e, t_merge_axes(e, x, axis, t_rank(x)), 0, axis);
}

static Tensor *squeeze(Eval *e, Call *c)
{
    Tensor *x = call_tensor(c, "data");
    Ints given = call_ints(c, "axes");
    Axes axes = eval_axes(e, given, t_rank(x));
    if (!given.count && !shape_is_static(t_shape(x)))
        return eval_undetermined(e, "which axes have size 1 is not known");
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
    return t_concat(e, parts.items, parts.count, call_int_or(c, "axis", 1));
}

static Tensor *split(Eval *e, Call *c)
{
    Tensor *x = call_tensor(c, "input");
    int axis = eval_axis(e, call_int(c, "axis"), t_rank(x)), count = (int)c->node->outputs.count;
    Ints sizes = call_ints(c, "split");
    if (call_int_or(c, "num_outputs", count) != count)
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

static Tensor *tile(Eval *e, Call *c)
{
    return math_tile(e, call_tensor(c, "input"), t_read_ints(e, call_tensor(c, "repeats")));
}

// Every axis, unless the node names some.
static Ints chosen_axes(Eval *e, Call *c, const Tensor *x)
{
    Ints axes = call_ints(c, "axes");
    eval_axes(e, axes, t_rank(x));
    if (call_arg(c, "axes"))
        return axes;
    axes = (Ints){t_rank(x), NEW_ARRAY(&e->record.arena, Dim, MAX_RANK)};
    for (int axis = 0; axis < axes.count; axis++)
        axes.items[axis] = axis;
    return axes;
}

static Tensor *pad(Eval *e, Call *c)
{
    Tensor *x = call_tensor(c, "data"), *attribute = call_optional(c, "value");
    Ints pads = call_ints(c, "pads"), axes = chosen_axes(e, c, x);
    Padding padding = {(PadMode)call_choice(c, "mode", "constant reflect edge wrap"),
                       attribute ? t_cast(e, t_cast(e, attribute, DTYPE_F64), x->dtype)
                                 : call_optional(c, "constant_value"),
                       .crops_first = true};
    if (pads.count != 2 * axes.count)
        return eval_fail(e, "it has %d pads for %d axes", pads.count, axes.count);
    for (int i = 0; i < axes.count; i++)
        x = math_pad_axis(e, x, axes.items[i], pads.items[i], pads.items[axes.count + i], padding);
    return x;
}

// The odd element is added or removed at the end.
static Tensor *center_crop_pad(Eval *e, Call *c)
{
    Symbols *s = e->record.symbols;
    Tensor *x = call_tensor(c, "input_data");
    Ints sizes = call_ints(c, "shape"), axes = chosen_axes(e, c, x);
    if (sizes.count != axes.count)
        return eval_fail(e, "it has %d sizes for %d axes", sizes.count, axes.count);
    for (int i = 0; i < axes.count; i++) {
        int axis = eval_axis(e, axes.items[i], t_rank(x));
        Dim growth = dim_sub(s, sizes.items[i], t_dim(e, x, axis));
        Dim before = dim_is_known(growth) ? growth / 2 : dim_div(s, growth, 2);
        x = math_pad_axis(e, x, axis, before, dim_sub(s, growth, before), (Padding){PAD_CONSTANT});
    }
    return x;
}

const Operator ONNX_LAYOUT[] = {
    {"Shape", shape_of},
    {"Size", size_of},
    {"Reshape", reshape},
    {"Flatten", flatten},
    {"Squeeze", squeeze},
    {"Unsqueeze", unsqueeze},
    {"Expand", expand},
    {"Concat", concat},
    {"Split", split},
    {"Slice", slice},
    {"Tile", tile},
    {"Pad", pad},
    {"CenterCropPad", center_crop_pad},
    {0},
};
