// ATen: resizing, and sampling on grids.
#include "runtime/ops/aten/aten.h"
#include "runtime/ops/math/grids.h"

typedef enum Method { NEAREST, NEAREST_EXACT, LINEAR, CUBIC, LINEAR_AA, CUBIC_AA } Method;

static const Filter FILTERS[] = {
    [NEAREST] = {BLEND_NEAREST, PICK_DOWN},
    [NEAREST_EXACT] = {BLEND_NEAREST, PICK_HALF_UP},
    [LINEAR] = {BLEND_LINEAR},
    [CUBIC] = {BLEND_CUBIC, .cubic_slope = -0.75},
    [LINEAR_AA] = {BLEND_LINEAR, .edge = EDGE_EXCLUDE},
    [CUBIC_AA] = {BLEND_CUBIC, .edge = EDGE_EXCLUDE, .cubic_slope = -0.5},
};

// The scale that is given for spatial axis `i`, or 0.
static double given_scale(Call *c, int i)
{
    static const char *const NAMES[] = {"scales_d", "scales_h", "scales_w"};
    if (call_arg(c, "scale_factors"))
        return call_float_at(c, "scale_factors", i);
    int rank = aten_named_rank(c);
    return call_float_or(c, rank == 1 ? "scales" : NAMES[(int)COUNT_OF(NAMES) - rank + i], 0);
}

static ResizeAxis place_samples(Call *c, Method method, int i, Dim extent, Dim size)
{
    double scale = given_scale(c, i);
    bool aligns = call_is_on(c, "align_corners"), antialias = method >= LINEAR_AA;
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

static Tensor *upsample(Eval *e, Call *c)
{
    Method method = (Method)c->op->variant;
    Tensor *x = call_tensor(c, "self input");
    Ints sizes = call_ints(c, "output_size");
    int rank = aten_named_rank(c);
    if (t_rank(x) != FIRST_SPATIAL + rank ||
        (sizes.count ? sizes.count : call_length(c, "scale_factors")) != rank)
        return eval_fail(e, "it needs a batch, channels, and a size or a scale for each of %d axes",
                         rank);
    Resize spec = {.filter = FILTERS[method]};
    // PyTorch interpolates even along an axis that keeps its size, and 0 times an infinity is NaN.
    bool blends = spec.filter.blend != BLEND_NEAREST;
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

static Tensor *grid_sampler(Eval *e, Call *c)
{
    static const Blend BLENDS[] = {BLEND_LINEAR, BLEND_NEAREST, BLEND_CUBIC};
    GridSample spec = {BLENDS[call_code(c, "interpolation_mode", COUNT_OF(BLENDS))],
                       (GridPadding)call_code(c, "padding_mode", GRID_REFLECTION + 1),
                       call_int(c, "align_corners")};
    return math_grid_sample(e, call_tensor(c, "input"), call_tensor(c, "grid"), spec);
}

static Tensor *affine_grid(Eval *e, Call *c)
{
    return math_affine_grid(e, call_tensor(c, "theta"), call_ints(c, "size"),
                            call_int(c, "align_corners"));
}

const Operator ATEN_SAMPLING[] = {
    {"upsample_nearest1d upsample_nearest1d.vec upsample_nearest2d upsample_nearest2d.vec "
     "upsample_nearest3d upsample_nearest3d.vec",
     upsample, NEAREST},
    {"_upsample_nearest_exact1d _upsample_nearest_exact1d.vec _upsample_nearest_exact2d "
     "_upsample_nearest_exact2d.vec _upsample_nearest_exact3d _upsample_nearest_exact3d.vec",
     upsample, NEAREST_EXACT},
    {"upsample_linear1d upsample_linear1d.vec upsample_bilinear2d upsample_bilinear2d.vec "
     "upsample_trilinear3d upsample_trilinear3d.vec",
     upsample, LINEAR},
    {"upsample_bicubic2d upsample_bicubic2d.vec", upsample, CUBIC},
    {"_upsample_bilinear2d_aa _upsample_bilinear2d_aa.vec", upsample, LINEAR_AA},
    {"_upsample_bicubic2d_aa _upsample_bicubic2d_aa.vec", upsample, CUBIC_AA},
    {"grid_sampler grid_sampler_2d grid_sampler_3d", grid_sampler},
    {"affine_grid_generator", affine_grid},
    {0},
};
