// ATen: convolution, pooling and resizing. A row's variant is the number of spatial axes.
#include "runtime/ops/aten/aten.h"

// An operator that serves every rank has no variant, and takes it from its weight.
static int spatial_rank(Call *c)
{
    return c->op->variant ? c->op->variant : MAX(t_rank(call_tensor(c, "weight")) - 2, 0);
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

static Tensor *convolution(Eval *e, Call *c)
{
    Axes added = 0;
    Tensor *x = batched(e, c, "input", &added), *weight = call_tensor(c, "weight");
    if (call_int(c, "transposed", 0))
        return eval_unsupported(e, "transposed convolution is not supported");
    const Arg *padding = call_arg(c, "padding");
    bool is_named = padding && padding->kind == ARG_STRING;
    Windows spec = {.rank = spatial_rank(c), .groups = call_int(c, "groups", 1)};
    for (int i = 0; i < spec.rank; i++) {
        Dim pad = is_named ? 0 : entry(c, "padding", i, 0);
        spec.axes[i] = (WindowAxis){t_dim(e, weight, 2 + i), entry(c, "stride", i, 1),
                                    entry(c, "dilation", i, 1), pad, pad};
        if (is_named && call_choice(c, "padding", "valid same"))
            math_pad_to_same(e, &spec.axes[i], t_dim(e, x, 2 + i));
    }
    return t_squeeze(e, math_convolution(e, x, weight, call_optional(c, "bias"), spec), added);
}

static Windows pool_windows(Call *c)
{
    Windows spec = {.rank = c->op->variant,
                    .ceil = call_int(c, "ceil_mode", 0),
                    .counts_padding = call_int(c, "count_include_pad", 1),
                    .divisor = call_int(c, "divisor_override", 0)};
    for (int i = 0; i < spec.rank; i++) {
        Dim size = entry(c, "kernel_size", i, 0), pad = entry(c, "padding", i, 0);
        spec.axes[i] =
            (WindowAxis){size, entry(c, "stride", i, size), entry(c, "dilation", i, 1), pad, pad};
    }
    return spec;
}

static Tensor *max_pool(Eval *e, Call *c)
{
    Axes added = 0;
    Tensor *x = batched(e, c, "self", &added);
    return t_squeeze(e, math_max_pool(e, x, pool_windows(c)), added);
}

static Tensor *average_pool(Eval *e, Call *c)
{
    Axes added = 0;
    Tensor *x = batched(e, c, "self", &added);
    return t_squeeze(e, math_average_pool(e, x, pool_windows(c)), added);
}

static Tensor *adaptive_average_pool(Eval *e, Call *c)
{
    Dim sizes[MAX_RANK];
    for (int i = 0; i < c->op->variant; i++)
        sizes[i] = entry(c, "output_size", i, 1);
    return math_adaptive_average_pool(e, call_tensor(c, "self"), (Ints){c->op->variant, sizes});
}

static Tensor *upsample_linear(Eval *e, Call *c)
{
    Tensor *x = call_tensor(c, "input");
    for (int i = 0; i < c->op->variant; i++) {
        Resize spec = {.axis = eval_axis(e, 2 + i, t_rank(x))};
        Dim extent = t_dim(e, x, spec.axis);
        double scale = call_arg(c, "scale_factors") ? call_float_at(c, "scale_factors", i) : 0;
        spec.size = scale > 0 ? math_scaled_size(extent, scale) : entry(c, "output_size", i, 0);
        if (call_int(c, "align_corners", 0)) {
            spec.ratio = spec.size > 1 ? ((double)extent - 1) / ((double)spec.size - 1) : 0;
        } else {
            spec.ratio = scale > 0 ? 1 / scale : (double)extent / (double)spec.size;
            spec.offset = spec.ratio / 2 - 0.5;
        }
        if (spec.size != extent || spec.size == DIM_UNKNOWN)
            x = math_resize_linear(e, x, spec);
    }
    return x;
}

#define CONVOLUTION "input weight bias stride padding dilation groups"
#define MAX_POOL "self kernel_size stride padding dilation ceil_mode"
#define AVERAGE_POOL "self kernel_size stride padding ceil_mode count_include_pad divisor_override"
#define UPSAMPLE "input output_size align_corners scale_factors"

const Operator ATEN_SPATIAL[] = {
    {"convolution", "input weight bias stride padding dilation transposed output_padding groups",
     convolution},
    {"conv1d conv1d.padding", CONVOLUTION, convolution, .variant = 1},
    {"conv2d conv2d.padding", CONVOLUTION, convolution, .variant = 2},
    {"conv3d conv3d.padding", CONVOLUTION, convolution, .variant = 3},
    {"max_pool1d", MAX_POOL, max_pool, .variant = 1},
    {"max_pool2d", MAX_POOL, max_pool, .variant = 2},
    {"avg_pool1d", AVERAGE_POOL, average_pool, .variant = 1},
    {"avg_pool2d", AVERAGE_POOL, average_pool, .variant = 2},
    {"adaptive_avg_pool1d", "self output_size", adaptive_average_pool, .variant = 1},
    {"adaptive_avg_pool2d", "self output_size", adaptive_average_pool, .variant = 2},
    {"upsample_bilinear2d.vec", UPSAMPLE, upsample_linear, .variant = 2},
    {0},
};
