// ONNX: convolution, pooling and resizing.
#include "runtime/ops/onnx/spatial.h"

#include "runtime/ops/math/math.h"

typedef enum AutoPad { NOTSET, VALID, SAME_UPPER, SAME_LOWER } AutoPad;

// A list with `count` entries, or none, and then each is `otherwise`.
static Dim entry(Eval *e, Ints list, int count, int index, Dim otherwise)
{
    if (list.count && list.count != count)
        eval_fail(e, "an attribute has %d entries where %d are needed", list.count, count);
    return list.count == count ? list.items[index] : otherwise;
}

// Where the windows stop short of the end, the operator's text gives a negative padding. ONNX
// Runtime then starts them further in, and TensorFlow, whose rule this is, does not.
static bool same_is_disputed(const WindowAxis *axis, Dim extent, AutoPad auto_pad)
{
    if (axis->stride < 1)
        return false;
    double reach = ((double)axis->size - 1) * (double)axis->dilation + 1;
    double left_over = (double)((extent - 1) % axis->stride + 1) - reach;
    return reach >= 1 && left_over >= (auto_pad == SAME_UPPER ? 2 : 3);
}

static Windows read_windows(Eval *e, Call *c, const Tensor *x, Ints sizes)
{
    Windows spec = {.rank = MAX(t_rank(x) - 2, 0), .ceil = call_int(c, "ceil_mode", 0)};
    Ints strides = call_ints(c, "strides"), dilations = call_ints(c, "dilations"),
         pads = call_ints(c, "pads");
    AutoPad auto_pad = (AutoPad)call_choice(c, "auto_pad", "NOTSET VALID SAME_UPPER SAME_LOWER");
    for (int i = 0; i < spec.rank; i++) {
        WindowAxis axis = {entry(e, sizes, spec.rank, i, 0), entry(e, strides, spec.rank, i, 1),
                           entry(e, dilations, spec.rank, i, 1)};
        if (auto_pad == NOTSET) {
            axis.before = entry(e, pads, 2 * spec.rank, i, 0);
            axis.after = entry(e, pads, 2 * spec.rank, spec.rank + i, 0);
        } else if (auto_pad != VALID) {
            math_pad_to_same(e, &axis, t_dim(e, x, 2 + i));
            if (e->rules.mode != MODE_SHAPES &&
                same_is_disputed(&axis, t_dim(e, x, 2 + i), auto_pad))
                eval_unsupported(e,
                                 "auto_pad that would need a negative padding has no one meaning");
        }
        spec.axes[i] = auto_pad == SAME_LOWER ? (WindowAxis){axis.size, axis.stride, axis.dilation,
                                                             axis.after, axis.before}
                                              : axis;
    }
    return spec;
}

Windows onnx_conv_windows(Call *c, const Tensor *x, const Tensor *weight)
{
    Eval *e = c->e;
    Shape filter = *t_shape(weight);
    Windows spec = read_windows(e, c, x, (Ints){MAX(filter.rank - 2, 0), filter.dims + 2});
    Ints stated = call_ints(c, "kernel_shape");
    for (int i = 0; i < spec.rank; i++)
        if (dims_conflict(entry(e, stated, spec.rank, i, DIM_UNKNOWN), spec.axes[i].size))
            eval_fail(e, "its kernel_shape is not the shape of its weight");
    spec.groups = call_int(c, "group", 1);
    return spec;
}

Windows onnx_pool_windows(Call *c, const Tensor *x)
{
    Windows spec = read_windows(c->e, c, x, call_ints(c, "kernel_shape"));
    spec.counts_padding = call_int(c, "count_include_pad", 0);
    return spec;
}

static Tensor *conv(Eval *e, Call *c)
{
    Tensor *x = call_tensor(c, "X"), *weight = call_tensor(c, "W");
    return math_convolution(e, x, weight, call_optional(c, "B"), onnx_conv_windows(c, x, weight));
}

// Row-major, or with each plane column-major.
static Tensor *element_positions(Eval *e, const Tensor *x, bool column_major)
{
    Dim order[MAX_RANK];
    Shape shape = *t_shape(x);
    for (int axis = 0; axis < shape.rank; axis++) {
        order[axis] = column_major && axis >= 2 ? shape.rank + 1 - axis : axis;
        shape.dims[axis] = t_dim(e, x, (int)order[axis]);
    }
    return t_permute(e, t_iota(e, &shape), (Ints){shape.rank, order});
}

static Tensor *max_pool(Eval *e, Call *c)
{
    Tensor *x = call_tensor(c, "X");
    Windows spec = onnx_pool_windows(c, x);
    if (call_wants(c, 1))
        call_set_result(c, 1,
                        math_max_pool_positions(
                            e, x, element_positions(e, x, call_int(c, "storage_order", 0)), spec));
    return math_max_pool(e, x, spec);
}

static Tensor *average_pool(Eval *e, Call *c)
{
    Tensor *x = call_tensor(c, "X");
    return math_average_pool(e, x, onnx_pool_windows(c, x));
}

static Tensor *global_average_pool(Eval *e, Call *c)
{
    Tensor *x = call_tensor(c, "X");
    return t_mean(e, x, axes_from(MIN(2, t_rank(x)), t_rank(x)));
}

typedef enum Coordinates {
    HALF_PIXEL,
    PYTORCH_HALF_PIXEL,
    HALF_PIXEL_SYMMETRIC,
    ALIGN_CORNERS,
    ASYMMETRIC
} Coordinates;

static Resize place_samples(Coordinates mode, int axis, Dim extent, Dim size, double scale)
{
    double ratio = 1 / scale, centred = ratio / 2 - 0.5, ideal = scale * (double)extent;
    switch (mode) {
    case PYTORCH_HALF_PIXEL: return (Resize){axis, size, ratio, size > 1 ? centred : 0};
    case HALF_PIXEL_SYMMETRIC:
        return (Resize){axis, size, ratio,
                        centred + (double)extent / 2 * (1 - (double)size / ideal),
                        (double)extent / 2};
    case ALIGN_CORNERS:
        return (Resize){axis, size, size > 1 ? ((double)extent - 1) / ((double)size - 1) : 0, 0};
    case ASYMMETRIC: return (Resize){axis, size, ratio, 0};
    default: return (Resize){axis, size, ratio, centred};
    }
}

// Runtimes and ONNX's shape inference multiply in f32, where 10 · 0.7 is 7 and not just under it.
static double scaled_extent(Dim extent, double scale)
{
    return (float)extent * (float)scale;
}

static Dim scaled_size(Eval *e, Dim extent, double scale)
{
    if (scale >= 1 && scale <= INT32_MAX && scale == trunc(scale))
        return dim_mul(e->record.symbols, extent, (Dim)scale);
    return dim_is_known(extent) ? math_scaled_size(1, scaled_extent(extent, scale)) : DIM_UNKNOWN;
}

static Tensor *resize(Eval *e, Call *c)
{
    Tensor *x = call_tensor(c, "X");
    Coordinates mode = (Coordinates)call_choice(
        c, "coordinate_transformation_mode",
        "half_pixel pytorch_half_pixel half_pixel_symmetric align_corners asymmetric");
    call_choice(c, "keep_aspect_ratio_policy", "stretch");
    if (c->opset < 11 || call_choice(c, "mode", "nearest linear") == 0 ||
        call_int(c, "antialias", 0))
        return eval_unsupported(
            e, "only linear resizing without antialiasing, from opset 11, is supported");
    Ints axes = call_ints(c, "axes"), sizes = call_ints(c, "sizes");
    int count = axes.count ? axes.count : t_rank(x);
    if ((sizes.count ? sizes.count : call_length(c, "scales")) != count)
        return eval_fail(e, "it needs a size or a scale for each of %d axes", count);

    for (int i = 0; i < count && !eval_failed(e); i++) {
        int axis = eval_axis(e, axes.count ? axes.items[i] : i, t_rank(x));
        Dim extent = t_dim(e, x, axis);
        double scale =
            sizes.count ? (double)sizes.items[i] / (double)extent : call_float_at(c, "scales", i);
        Dim size = sizes.count ? sizes.items[i] : scaled_size(e, extent, scale);
        // The operator's text and its reference implementation place these samples differently.
        if (mode == ALIGN_CORNERS && !sizes.count && e->rules.mode != MODE_SHAPES &&
            (double)size != scaled_extent(extent, scale))
            return eval_unsupported(
                e, "align_corners with a scale that gives no whole size has no one meaning");
        if (size != extent || (!sizes.count && scale != 1))
            x = math_resize_linear(e, x, place_samples(mode, axis, extent, size, scale));
    }
    return x;
}

const Operator ONNX_SPATIAL[] = {
    {"Conv", "X W B | " ONNX_CONV_ATTRIBUTES, conv},
    {"MaxPool", "X | auto_pad ceil_mode dilations kernel_shape pads storage_order strides",
     max_pool},
    {"AveragePool", "X | auto_pad ceil_mode count_include_pad dilations kernel_shape pads strides",
     average_pool},
    {"GlobalAveragePool", "X", global_average_pool},
    {"Resize",
     "X roi scales sizes | antialias axes coordinate_transformation_mode cubic_coeff_a "
     "exclude_outside extrapolation_value keep_aspect_ratio_policy mode nearest_mode",
     resize},
    {0},
};
