// ONNX: convolution and pooling.
#include "runtime/ops/onnx/onnx.h"

#include "runtime/ops/math/folding.h"
#include "runtime/ops/math/grids.h"

typedef enum AutoPad { NOTSET, VALID, SAME_UPPER, SAME_LOWER } AutoPad;

// A list with `count` entries, or none, and then each is `otherwise`.
static Dim entry(Eval *e, Ints list, int count, int index, Dim otherwise)
{
    if (list.count && list.count != count)
        eval_fail(e, "an attribute has %d entries where %d are needed", list.count, count);
    return list.count && list.count == count ? list.items[index] : otherwise;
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

static AutoPad read_auto_pad(Call *c)
{
    return (AutoPad)call_choice(c, "auto_pad", "NOTSET VALID SAME_UPPER SAME_LOWER");
}

// With the padding that is stated, if auto_pad leaves it to that.
static Windows read_windows(Eval *e, Call *c, int rank, Ints sizes)
{
    Windows spec = {.rank = MAX(rank, 0), .ceil = call_is_on(c, "ceil_mode")};
    Ints strides = call_ints(c, "strides"), dilations = call_ints(c, "dilations"),
         pads = read_auto_pad(c) == NOTSET ? call_ints(c, "pads") : (Ints){0};
    for (int i = 0; i < rank; i++)
        spec.axes[i] = (WindowAxis){entry(e, sizes, rank, i, 0), entry(e, strides, rank, i, 1),
                                    entry(e, dilations, rank, i, 1), entry(e, pads, 2 * rank, i, 0),
                                    entry(e, pads, 2 * rank, rank + i, 0)};
    return spec;
}

static Windows read_filter_windows(Eval *e, Call *c, const Tensor *x, const Tensor *weight)
{
    Shape filter = *t_shape(weight);
    Windows spec =
        read_windows(e, c, t_rank(x) - FIRST_SPATIAL,
                     (Ints){MAX(filter.rank - FIRST_SPATIAL, 0), filter.dims + FIRST_SPATIAL});
    Ints stated = call_ints(c, "kernel_shape");
    for (int i = 0; i < spec.rank; i++)
        if (dims_conflict(entry(e, stated, spec.rank, i, DIM_UNKNOWN), spec.axes[i].size))
            eval_fail(e, "its kernel_shape is not the shape of its weight");
    spec.groups = call_int(c, "group");
    return spec;
}

static Windows with_auto_pad(Eval *e, Call *c, const Tensor *x, Windows spec)
{
    AutoPad auto_pad = read_auto_pad(c);
    for (int i = 0; i < spec.rank && auto_pad >= SAME_UPPER; i++) {
        WindowAxis *axis = &spec.axes[i];
        Dim extent = t_dim(e, x, FIRST_SPATIAL + i);
        math_pad_to_same(e, axis, extent);
        if (e->rules.mode != MODE_SHAPES && same_is_disputed(axis, extent, auto_pad))
            eval_undetermined(e, "auto_pad that would need a negative padding has no one meaning");
        if (auto_pad == SAME_LOWER)
            *axis =
                (WindowAxis){axis->size, axis->stride, axis->dilation, axis->after, axis->before};
    }
    return spec;
}

Windows onnx_conv_windows(Call *c, const Tensor *x, const Tensor *weight)
{
    return with_auto_pad(c->e, c, x, read_filter_windows(c->e, c, x, weight));
}

Windows onnx_pool_windows(Call *c, const Tensor *x)
{
    Windows spec = read_windows(c->e, c, t_rank(x) - FIRST_SPATIAL, call_ints(c, "kernel_shape"));
    spec.counts_padding = call_is_on(c, "count_include_pad");
    return with_auto_pad(c->e, c, x, spec);
}

static Dim not_below_zero(Dim dim)
{
    return dim_is_known(dim) ? MAX(dim, 0) : dim;
}

// Shares out what must be cut. An output that is too short grows at its end.
static void cut_by(Symbols *s, WindowAxis *axis, Dim total, AutoPad auto_pad)
{
    axis->before = (auto_pad == SAME_UPPER ? dim_div : dim_ceil_div)(s, not_below_zero(total), 2);
    axis->after = dim_sub(s, total, axis->before);
}

static Tensor *conv_transpose(Eval *e, Call *c)
{
    Symbols *s = e->record.symbols;
    Tensor *x = call_tensor(c, "X"), *weight = call_tensor(c, "W");
    Windows spec = read_filter_windows(e, c, x, weight);
    AutoPad auto_pad = read_auto_pad(c);
    Ints extras = call_ints(c, "output_padding"), sizes = call_ints(c, "output_shape");
    if (sizes.count == FIRST_SPATIAL + spec.rank) // some exporters give the batch and channels too
        sizes = (Ints){spec.rank, sizes.items + FIRST_SPATIAL};
    for (int i = 0; i < spec.rank; i++) {
        WindowAxis *axis = &spec.axes[i];
        Dim extent = t_dim(e, x, FIRST_SPATIAL + i), extra = entry(e, extras, spec.rank, i, 0);
        Dim full = dim_add(s, math_covered_length(e, axis, extent), extra);
        if (sizes.count)
            cut_by(s, axis, dim_sub(s, full, entry(e, sizes, spec.rank, i, 0)), auto_pad);
        else if (auto_pad >= SAME_UPPER)
            cut_by(s, axis, not_below_zero(dim_sub(s, full, dim_mul(s, extent, axis->stride))),
                   auto_pad);
        axis->after = dim_sub(s, axis->after, extra);
    }
    return math_transposed_convolution(e, x, weight, call_optional(c, "B"), spec);
}

// The variant says whether it is deformed.
static Tensor *conv(Eval *e, Call *c)
{
    Tensor *x = call_tensor(c, "X"), *weight = call_tensor(c, "W"), *bias = call_optional(c, "B");
    Windows spec = onnx_conv_windows(c, x, weight);
    if (!c->op->variant)
        return math_convolution(e, x, weight, bias, spec);
    Deformation by = {call_tensor(c, "offset"), call_optional(c, "mask"),
                      call_int(c, "offset_group")};
    return math_deformed_convolution(e, x, weight, bias, by, spec);
}

static Tensor *col2im(Eval *e, Call *c)
{
    Ints sizes = call_ints(c, "image_shape");
    if (sizes.count > MAX_RANK)
        return eval_fail(e, "its image_shape has more than %d sizes", MAX_RANK);
    return math_fold(e, call_tensor(c, "input"), sizes,
                     read_windows(e, c, sizes.count, call_ints(c, "block_shape")));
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
    Tensor *positions =
        call_wants(c, 1) ? element_positions(e, x, call_int(c, "storage_order")) : NULL;
    Maxima y = math_max_pool(e, x, positions, onnx_pool_windows(c, x));
    call_set_result(c, 1, y.places);
    return y.values;
}

static Tensor *average_pool(Eval *e, Call *c)
{
    Tensor *x = call_tensor(c, "X");
    return math_average_pool(e, x, onnx_pool_windows(c, x));
}

static Tensor *lp_pool(Eval *e, Call *c)
{
    Tensor *x = call_tensor(c, "X");
    return math_lp_pool(e, x, call_float(c, "p"), onnx_pool_windows(c, x));
}

// ONNX's stored result counts the indices in the shape that the windows cover, and then pads that
// to `wanted`. ONNX Runtime and PyTorch count them in `wanted` itself.
static Tensor *grown_to(Eval *e, Tensor *y, const Shape *wanted)
{
    if (shapes_equal(t_shape(y), wanted))
        return y;
    if (e->rules.mode == MODE_SHAPES)
        return t_unknown(e, y->dtype, wanted);
    eval_disputed(e, "an output_shape that its windows do not give");
    for (int axis = 0; axis < wanted->rank && !eval_failed(e); axis++)
        y = math_pad(e, y, axis, 0,
                     dim_sub(e->record.symbols, wanted->dims[axis], t_dim(e, y, axis)), 0);
    return y;
}

static Tensor *max_unpool(Eval *e, Call *c)
{
    Symbols *s = e->record.symbols;
    Tensor *x = call_tensor(c, "X");
    Windows spec = onnx_pool_windows(c, x);
    math_windows_are_valid(e, &spec);
    Shape covered = *t_shape(x);
    for (int i = 0; i < spec.rank; i++) {
        const WindowAxis *axis = &spec.axes[i];
        Dim *size = &covered.dims[FIRST_SPATIAL + i];
        *size =
            dim_sub(s, math_covered_length(e, axis, *size), dim_add(s, axis->before, axis->after));
    }
    Shape wanted =
        call_arg(c, "output_shape") ? eval_shape(e, call_ints(c, "output_shape")) : covered;
    if (wanted.rank != covered.rank)
        return eval_fail(e, "its output_shape does not have the rank of its input");
    return grown_to(e, math_unpool(e, x, call_tensor(c, "I"), &covered, 0), &wanted);
}

static Axes spatial_axes(const Tensor *x)
{
    return axes_from(MIN(FIRST_SPATIAL, t_rank(x)), t_rank(x));
}

static Tensor *global_pool(Eval *e, Call *c)
{
    Tensor *x = call_tensor(c, "X");
    return c->op->over_axes(e, x, spatial_axes(x));
}

static Tensor *global_lp_pool(Eval *e, Call *c)
{
    Tensor *x = call_tensor(c, "X");
    return math_lp_over(e, x, spatial_axes(x), call_float(c, "p"));
}

const Operator ONNX_SPATIAL[] = {
    {"Conv", conv},
    {"ConvTranspose", conv_transpose},
    {"DeformConv", conv, true},
    {"Col2Im", col2im},
    {"MaxPool", max_pool},
    {"AveragePool", average_pool},
    {"LpPool", lp_pool},
    {"MaxUnpool", max_unpool},
    {"GlobalAveragePool", global_pool, .over_axes = t_mean},
    {"GlobalMaxPool", global_pool, .over_axes = t_max},
    {"GlobalLpPool", global_lp_pool},
    {0},
};
