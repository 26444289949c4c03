// ATen: copies that pad, join, repeat or reorder.
#include "runtime/ops/aten/aten.h"
#include "runtime/ops/math/padding.h"

// The amounts come in pairs, from the last axis backwards. A row's variant is its mode.
static Tensor *pad(Eval *e, Call *c)
{
    Tensor *x = call_tensor(c, "self"), *value = call_optional(c, "value");
    Ints amounts = call_ints(c, "pad padding");
    int mode = call_arg(c, "mode") ? call_choice(c, "mode", "constant reflect replicate circular")
                                   : c->op->variant;
    Padding padding = {(PadMode)mode, value ? aten_stored_as(e, value, x->dtype) : NULL,
                       .crops_first = mode == PAD_WRAP};
    if (amounts.count % 2)
        return eval_fail(e, "its padding has an odd length");
    for (int i = 0; i < amounts.count; i += 2)
        x = math_pad_axis(e, x, -1 - i / 2, amounts.items[i], amounts.items[i + 1], padding);
    return x;
}

// A tensor of shape [0] may be joined with one of any rank.
static Tensor *join(Eval *e, Tensors parts, int64_t axis)
{
    int kept = 0;
    for (int i = 0; i < parts.count; i++)
        if (!shapes_equal(t_shape(parts.items[i]), &(Shape){1, {0}}))
            parts.items[kept++] = parts.items[i];
    return kept || !parts.count ? t_concat(e, parts.items, kept, axis) : parts.items[0];
}

// The variant says whether it joins them along a new axis.
static Tensor *cat(Eval *e, Call *c)
{
    Tensors parts = aten_unified(e, call_tensors(c, "tensors"));
    Dim axis = call_int(c, "dim");
    return c->op->variant ? math_stack(e, parts.items, parts.count, axis) : join(e, parts, axis);
}

// A row's variant is the rank that the parts are raised to: 1 to join columns, and 2 to join rows.
static Tensor *stack_flat(Eval *e, Call *c)
{
    Tensors parts = aten_unified(e, call_tensors(c, "tensors"));
    EACH (part, parts)
        *part = math_with_rank(e, *part, MAX(t_rank(*part), c->op->variant));
    return join(e, parts, c->op->variant == 1 && parts.count && t_rank(parts.items[0]) > 1);
}

// The repeats line up with the last axes.
static Tensor *repeat(Eval *e, Call *c)
{
    Ints given = call_ints(c, "dims repeats");
    Tensor *x = call_tensor(c, "self");
    x = math_with_rank(e, x, MAX(t_rank(x), given.count));
    Dim repeats[MAX_RANK];
    for (int axis = 0, skipped = t_rank(x) - given.count; axis < t_rank(x); axis++)
        repeats[axis] = axis < skipped ? 1 : given.items[axis - skipped];
    return math_tile(e, x, (Ints){t_rank(x), repeats});
}

static Tensor *flip(Eval *e, Call *c)
{
    Tensor *x = call_tensor(c, "self");
    return math_flip(e, x, eval_axes(e, call_ints(c, "dims"), MAX(t_rank(x), 1)));
}

static Tensor *roll(Eval *e, Call *c)
{
    Tensor *x = call_tensor(c, "self");
    Ints shifts = call_ints(c, "shifts"), axes = call_ints(c, "dims");
    if (shifts.count != MAX(axes.count, 1))
        return eval_fail(e, "it has %d shifts for %d axes", shifts.count, axes.count);
    if (!axes.count)
        return t_reshape(e, math_roll(e, math_flatten(e, x), 0, shifts.items[0]), t_shape(x));
    for (int i = 0; i < axes.count && !eval_failed(e); i++)
        x = math_roll(e, x, axes.items[i], shifts.items[i]);
    return x;
}

static Tensor *channel_shuffle(Eval *e, Call *c)
{
    Tensor *x = call_tensor(c, "self");
    Dim groups = call_int(c, "groups"), size = dim_div(e->record.symbols, t_dim(e, x, 1), groups);
    return t_reshape(e, t_transpose(e, t_split_axis(e, x, 1, groups, size), 1, 2), t_shape(x));
}

const Operator ATEN_COPIES[] = {
    {"pad constant_pad_nd", pad},
    {"reflection_pad1d reflection_pad2d reflection_pad3d", pad, PAD_REFLECT},
    {"replication_pad1d replication_pad2d replication_pad3d", pad, PAD_EDGE},
    {"cat concat concatenate", cat},
    {"stack", cat, true},
    {"hstack", stack_flat, 1},
    {"vstack", stack_flat, 2},
    {"repeat tile", repeat},
    {"flip", flip},
    {"roll", roll},
    {"channel_shuffle", channel_shuffle},
    {0},
};
