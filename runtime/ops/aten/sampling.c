// ATen: resizing, and sampling on grids. A resizing row's variant is the number of spatial axes.
#include "runtime/ops/aten/aten.h"
#include "runtime/ops/math/grids.h"

typedef enum Method { NEAREST, NEAREST_EXACT, LINEAR, CUBIC, LINEAR_AA, CUBIC_AA } Method;

// The scale that is given for spatial axis `i`, or 0.
static double given_scale(Call *c, int i)
{
    static const char *const NAMES[] = {"scales_d", "scales_h", "scales_w"};
    if (call_arg(c, "scale_factors"))
        return call_float_at(c, "scale_factors", i);
    int rank = c->op->variant;
    return call_float_or(c, rank == 1 ? "scales" : NAMES[(int)COUNT_OF(NAMES) - rank + i], 0);
}

static ResizeAxis place_samples(Call *c, Method method, int i, Dim extent, Dim size)
{
    double scale = given_scale(c, i);
    bool aligns = call_int_or(c, "align_corners", 0), antialias = method >= LINEAR_AA;
    ResizeAxis axis = {FIRST_SPATIAL + i, size,
                       .ratio = scale > 0 ? 1 / scale : (double)extent / (double)size};
    if (aligns)
        axis.ratio = size > 1 ? ((double)extent - 1) / ((double)size - 1) : 0;
    // An antialiased filter takes only its ratio from the corners.
    if (method != NEAREST && (!aligns || antialias)) {
        axis.shift = 0.5;
        axis.offset = -0.5;
    }
    axis.widening = antialias ? axis.ratio : 0;
    return axis;
}

// Which kernel for the nearest runs depends on the layout and the sizes, and only some of them
// ignore the scale where an axis keeps its size or doubles it.
static bool is_disputed(Method method, const ResizeAxis *axis, Dim extent)
{
    return method == NEAREST && extent > 1 && (axis->size == extent || axis->size == 2 * extent) &&
           axis->ratio != (double)extent / (double)axis->size;
}

// The other methods ignore the scale of an axis that keeps its size.
static bool leaves_alone(Method method, const ResizeAxis *axis, Dim extent)
{
    bool follows_scale = method == NEAREST_EXACT || method == CUBIC;
    return axis->size == extent && extent != DIM_UNKNOWN && (!follows_scale || axis->ratio == 1);
}

static Tensor *upsample(Eval *e, Call *c, Method method, Filter filter)
{
    Tensor *x = call_tensor(c, call_arg(c, "self") ? "self" : "input");
    Ints sizes = call_ints(c, "output_size");
    int rank = c->op->variant;
    if (t_rank(x) != FIRST_SPATIAL + rank ||
        (sizes.count ? sizes.count : call_length(c, "scale_factors")) != rank)
        return eval_fail(e, "it needs a batch, channels, and a size or a scale for each of %d axes",
                         rank);
    Resize spec = {.filter = filter};
    // PyTorch interpolates even along an axis that keeps its size, and 0 times an infinity is NaN.
    bool blends = filter.blend != BLEND_NEAREST;
    for (int i = 0; i < rank; i++) {
        Dim extent = t_dim(e, x, FIRST_SPATIAL + i);
        Dim size = sizes.count ? sizes.items[i]
                               : math_scaled_size(e, extent, given_scale(c, i), DTYPE_F64);
        ResizeAxis axis = place_samples(c, method, i, extent, size);
        if (is_disputed(method, &axis, extent))
            eval_disputed(e, "in PyTorch's kernels, a scale so near 1 or 2");
        if (!leaves_alone(method, &axis, extent) || (blends && e->rules.spreads_non_finite))
            spec.axes[spec.count++] = axis;
    }
    return blends && !spec.count ? t_may_round(e, x) : math_resize(e, x, spec);
}

static Tensor *nearest(Eval *e, Call *c)
{
    return upsample(e, c, NEAREST, (Filter){BLEND_NEAREST, PICK_DOWN});
}

static Tensor *nearest_exact(Eval *e, Call *c)
{
    return upsample(e, c, NEAREST_EXACT, (Filter){BLEND_NEAREST, PICK_HALF_UP});
}

static Tensor *linear(Eval *e, Call *c)
{
    return upsample(e, c, LINEAR, (Filter){BLEND_LINEAR});
}

static Tensor *cubic(Eval *e, Call *c)
{
    return upsample(e, c, CUBIC, (Filter){BLEND_CUBIC, .cubic_slope = -0.75});
}

static Tensor *linear_aa(Eval *e, Call *c)
{
    return upsample(e, c, LINEAR_AA, (Filter){BLEND_LINEAR, .edge = EDGE_EXCLUDE});
}

static Tensor *cubic_aa(Eval *e, Call *c)
{
    return upsample(e, c, CUBIC_AA,
                    (Filter){BLEND_CUBIC, .edge = EDGE_EXCLUDE, .cubic_slope = -0.5});
}

static Tensor *grid_sampler(Eval *e, Call *c)
{
    static const Blend BLENDS[] = {BLEND_LINEAR, BLEND_NEAREST, BLEND_CUBIC};
    Dim mode = call_int(c, "interpolation_mode"), padding = call_int(c, "padding_mode");
    if (mode < 0 || mode >= (Dim)COUNT_OF(BLENDS) || padding < 0 || padding > GRID_REFLECTION)
        return eval_fail(e, "its interpolation_mode or its padding_mode is out of range");
    GridSample spec = {BLENDS[mode], (GridPadding)padding, call_int(c, "align_corners")};
    return math_grid_sample(e, call_tensor(c, "input"), call_tensor(c, "grid"), spec);
}

static Tensor *affine_grid(Eval *e, Call *c)
{
    return math_affine_grid(e, call_tensor(c, "theta"), call_ints(c, "size"),
                            call_int(c, "align_corners"));
}

const Operator ATEN_SAMPLING[] = {
    {"upsample_nearest1d", nearest, 1},
    {"upsample_nearest1d.vec", nearest, 1},
    {"upsample_nearest2d", nearest, 2},
    {"upsample_nearest2d.vec", nearest, 2},
    {"upsample_nearest3d", nearest, 3},
    {"upsample_nearest3d.vec", nearest, 3},
    {"_upsample_nearest_exact1d", nearest_exact, 1},
    {"_upsample_nearest_exact1d.vec", nearest_exact, 1},
    {"_upsample_nearest_exact2d", nearest_exact, 2},
    {"_upsample_nearest_exact2d.vec", nearest_exact, 2},
    {"_upsample_nearest_exact3d", nearest_exact, 3},
    {"_upsample_nearest_exact3d.vec", nearest_exact, 3},
    {"upsample_linear1d", linear, 1},
    {"upsample_linear1d.vec", linear, 1},
    {"upsample_bilinear2d", linear, 2},
    {"upsample_bilinear2d.vec", linear, 2},
    {"upsample_trilinear3d", linear, 3},
    {"upsample_trilinear3d.vec", linear, 3},
    {"upsample_bicubic2d", cubic, 2},
    {"upsample_bicubic2d.vec", cubic, 2},
    {"_upsample_bilinear2d_aa", linear_aa, 2},
    {"_upsample_bilinear2d_aa.vec", linear_aa, 2},
    {"_upsample_bicubic2d_aa", cubic_aa, 2},
    {"_upsample_bicubic2d_aa.vec", cubic_aa, 2},
    {"grid_sampler grid_sampler_2d grid_sampler_3d", grid_sampler},
    {"affine_grid_generator", affine_grid},
    {0},
};
