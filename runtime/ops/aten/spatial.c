// ATen: convolution and pooling.
#include "runtime/ops/aten/aten.h"
#include "runtime/ops/math/folding.h"

// The 2 of im2col and col2im serves too. An operator for every rank takes it from its weight.
static int spatial_rank(Call *c)
{
    int named = aten_named_rank(c);
    return named ? named : MAX(t_rank(call_tensor(c, "weight")) - FIRST_SPATIAL, 0);
}

// A list has an entry for each spatial axis, or one for all, or none.
static Dim entry(Call *c, const char *name, int index, Dim otherwise)
{
    Ints list = call_ints(c, name);
    if (list.count > 1 && list.count != spatial_rank(c))
        eval_fail(c->e, "its %s has %d entries for %d axes", name, list.count, spatial_rank(c));
    return list.count == 0 || eval_failed(c->e) ? otherwise
                                                : list.items[list.count > 1 ? index : 0];
}

// Gives the input a batch axis if it has none, and notes which axes to drop from the result.
static Tensor *batched(Eval *e, Call *c, const char *name, Axes *added)
{
    Tensor *x = call_tensor(c, name);
    *added = t_rank(x) == spatial_rank(c) + 1;
    return t_unsqueeze(e, x, *added);
}

// The variant says whether it is transposed, unless the call does.
static Tensor *convolution(Eval *e, Call *c)
{
    bool transposed = call_int_or(c, "transposed", c->op->variant);
    Axes added = 0;
    Tensor *x = batched(e, c, "input", &added), *weight = call_tensor(c, "weight");
    const Arg *padding = call_arg(c, "padding");
    bool is_named = padding && padding->kind == ARG_STRING;
    Windows spec = {.rank = spatial_rank(c), .groups = call_int(c, "groups")};
    for (int i = 0; i < spec.rank; i++) {
        Dim pad = is_named || !padding ? 0 : entry(c, "padding", i, 0);
        Dim extra = transposed ? entry(c, "output_padding", i, 0) : 0;
        spec.axes[i] =
            (WindowAxis){t_dim(e, weight, FIRST_SPATIAL + i), entry(c, "stride", i, 1),
                         entry(c, "dilation", i, 1), pad, dim_sub(e->record.symbols, pad, extra)};
        if (is_named && call_choice(c, "padding", "valid same"))
            math_pad_to_same(e, &spec.axes[i], t_dim(e, x, FIRST_SPATIAL + i));
    }
    Tensor *bias = call_optional(c, "bias");
    return t_squeeze(
        e, (transposed ? math_transposed_convolution : math_convolution)(e, x, weight, bias, spec),
        added);
}

static Windows pool_windows(Call *c)
{
    Windows spec = {.rank = spatial_rank(c),
                    .ceil = call_is_on(c, "ceil_mode"),
                    .counts_padding = call_is_on(c, "count_include_pad"),
                    .divisor = call_int_or(c, "divisor_override", 0)};
    for (int i = 0; i < spec.rank; i++) {
        Dim size = entry(c, "kernel_size", i, 0), pad = entry(c, "padding", i, 0);
        spec.axes[i] =
            (WindowAxis){size, entry(c, "stride", i, size), entry(c, "dilation", i, 1), pad, pad};
    }
    return spec;
}

// PyTorch counts positions within each plane. NULL if the node does not give them.
static Tensor *plane_positions(Call *c, const Tensor *x)
{
    Shape plane = *t_shape(x);
    for (int axis = 0; axis < plane.rank - spatial_rank(c); axis++)
        plane.dims[axis] = 1;
    return call_wants(c, 1) ? t_iota(c->e, &plane) : NULL;
}

static Tensor *max_pool(Eval *e, Call *c)
{
    Axes added = 0;
    Tensor *x = batched(e, c, "self", &added);
    Maxima y = math_max_pool(e, x, plane_positions(c, x), pool_windows(c));
    call_set_result(c, 1, y.places ? t_squeeze(e, y.places, added) : NULL);
    return t_squeeze(e, y.values, added);
}

// The variant says whether it lays each window out as a column, and does not average it.
static Tensor *over_windows(Eval *e, Call *c)
{
    Axes added = 0;
    Tensor *x = batched(e, c, "self", &added);
    return t_squeeze(e, (c->op->variant ? math_unfold : math_average_pool)(e, x, pool_windows(c)),
                     added);
}

static Ints output_sizes(Call *c)
{
    Ints sizes = {spatial_rank(c), NEW_ARRAY(&c->e->record.arena, Dim, MAX_RANK)};
    for (int i = 0; i < sizes.count; i++)
        sizes.items[i] = entry(c, "output_size", i, 1);
    return sizes;
}

static Tensor *adaptive_average_pool(Eval *e, Call *c)
{
    return math_adaptive_average_pool(e, call_tensor(c, "self"), output_sizes(c));
}

static Tensor *adaptive_max_pool(Eval *e, Call *c)
{
    Tensor *x = call_tensor(c, "self");
    Maxima y = math_adaptive_max_pool(e, x, plane_positions(c, x), output_sizes(c));
    call_set_result(c, 1, y.places);
    return y.values;
}

static Tensor *max_unpool(Eval *e, Call *c)
{
    Tensor *x = call_tensor(c, "self");
    Ints sizes = output_sizes(c);
    Shape shape = *t_shape(x);
    int first = eval_axis(e, -sizes.count, shape.rank);
    for (int i = 0; i < sizes.count; i++)
        shape.dims[first + i] = sizes.items[i];
    return math_unpool(e, x, call_tensor(c, "indices"), &shape, first);
}

static Tensor *col2im(Eval *e, Call *c)
{
    Tensor *columns = call_tensor(c, "self");
    Axes added = t_rank(columns) == 2;
    return t_squeeze(
        e, math_fold(e, t_unsqueeze(e, columns, added), output_sizes(c), pool_windows(c)), added);
}

const Operator ATEN_SPATIAL[] = {
    {"convolution conv1d conv1d.padding conv2d conv2d.padding conv3d conv3d.padding", convolution},
    {"conv_transpose1d conv_transpose2d.input conv_transpose3d.input", convolution, true},
    {"max_pool1d max_pool1d_with_indices max_pool2d max_pool2d_with_indices max_pool3d "
     "max_pool3d_with_indices",
     max_pool},
    {"avg_pool1d avg_pool2d avg_pool3d", over_windows},
    {"adaptive_avg_pool1d adaptive_avg_pool2d _adaptive_avg_pool2d adaptive_avg_pool3d "
     "_adaptive_avg_pool3d",
     adaptive_average_pool},
    {"adaptive_max_pool1d adaptive_max_pool2d adaptive_max_pool3d", adaptive_max_pool},
    {"max_unpool2d max_unpool3d", max_unpool},
    {"im2col", over_windows, true},
    {"col2im", col2im},
    {0},
};
