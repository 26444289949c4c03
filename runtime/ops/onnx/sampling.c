// ONNX: resizing, and sampling on grids and in regions of interest.
#include "runtime/ops/call.h"
#include "runtime/ops/math/grids.h"
#include "runtime/ops/math/math.h"
#include "runtime/ops/math/regions.h"

typedef enum Coordinates {
    HALF_PIXEL,
    PYTORCH_HALF_PIXEL,
    HALF_PIXEL_SYMMETRIC,
    TF_HALF_PIXEL,
    ASYMMETRIC,
    ALIGN_CORNERS,
    CROP
} Coordinates;

typedef enum AspectPolicy { STRETCH, NOT_LARGER, NOT_SMALLER } AspectPolicy;

// What a node asks of one axis.
typedef struct Request {
    int axis;
    Dim extent, size;
    double scale;
    double length;     // the size before it is rounded
    double start, end; // of the part to keep, as shares of the axis
} Request;

typedef struct Requests {
    int count;
    Request items[MAX_RANK];
} Requests;

static void keep_aspect_ratio(Requests *requests, AspectPolicy policy)
{
    double scale = requests->items[0].scale;
    bool is_known = true;
    EACH (request, *requests) {
        scale = (policy == NOT_LARGER ? fmin : fmax)(scale, request->scale);
        is_known &= dim_is_known(request->extent) && dim_is_known(request->size);
    }
    EACH (request, *requests) {
        request->scale = scale;
        request->length = (float)(scale * (double)request->extent);
        bool fits = is_known && fabs(request->length) <= (double)MAX_ELEMENTS;
        request->size = fits ? (Dim)round(request->length) : DIM_UNKNOWN;
    }
}

static Requests read_requests(Eval *e, Call *c, const Tensor *x, const char *scales, bool crops)
{
    Ints axes = call_ints(c, "axes"), sizes = call_ints(c, "sizes");
    int count = axes.count ? axes.count : t_rank(x);
    eval_axes(e, axes, t_rank(x));
    if ((sizes.count ? sizes.count : call_length(c, scales)) != count)
        eval_fail(e, "it needs a size or a scale for each of %d axes", count);
    if (crops && call_length(c, "roi") != 2 * count)
        eval_fail(e, "its roi needs a start and an end for each of %d axes", count);

    Requests requests = {0};
    for (int i = 0; i < count && !eval_failed(e); i++) {
        int axis = eval_axis(e, axes.count ? axes.items[i] : i, t_rank(x));
        Request *request = &requests.items[requests.count++];
        *request = (Request){axis, t_dim(e, x, axis), .end = 1};
        // Runtimes and ONNX's shape inference multiply in f32, where 10 · 0.7 is 7 and not just
        // under it.
        double extent = (double)request->extent;
        request->scale =
            sizes.count ? (double)sizes.items[i] / extent : call_float_at(c, scales, i);
        request->length = sizes.count ? (double)sizes.items[i] : (float)(extent * request->scale);
        request->size = sizes.count
                            ? sizes.items[i]
                            : math_scaled_size(e, request->extent, request->scale, DTYPE_F32);
        if (crops && e->rules.mode != MODE_SHAPES) {
            request->start = call_float_at(c, "roi", i);
            request->end = call_float_at(c, "roi", count + i);
        }
    }
    AspectPolicy policy =
        (AspectPolicy)call_choice(c, "keep_aspect_ratio_policy", "stretch not_larger not_smaller");
    if (sizes.count && policy != STRETCH)
        keep_aspect_ratio(&requests, policy);
    return requests;
}

// The first and last samples lie on the ends of the part that is kept.
static void place_between_ends(Eval *e, ResizeAxis *axis, const Request *request, Coordinates mode)
{
    // ONNX's stored results space them by the length, and its text and runtimes by the size.
    if (request->length != (double)request->size)
        eval_disputed(e, "aligning corners under a scale that gives no whole size");
    double last = (double)request->extent - 1, span = (request->end - request->start) * last;
    axis->ratio = request->size > 1 ? span / (request->length - 1) : 0;
    axis->offset = request->start * last + (request->size == 1 && mode == CROP ? span / 2 : 0);
    axis->crops = request->start != 0 || request->end != 1;
}

// A scale such as 1/3 is stored in f32, and still stands for a whole ratio.
static double ratio_of(double scale)
{
    double whole = round(1 / scale);
    return (float)(1 / whole) == scale ? whole : 1 / scale;
}

static ResizeAxis place_samples(Eval *e, const Request *request, Coordinates mode)
{
    ResizeAxis axis = {request->axis, request->size, .ratio = ratio_of(request->scale)};
    if (mode == ALIGN_CORNERS || mode == CROP) {
        place_between_ends(e, &axis, request, mode);
    } else if (mode != ASYMMETRIC && (mode != PYTORCH_HALF_PIXEL || request->size > 1)) {
        axis.shift = 0.5;
        axis.offset = mode == TF_HALF_PIXEL ? 0 : -0.5;
    }
    double ideal = (float)request->scale * (double)request->extent;
    if (mode == HALF_PIXEL_SYMMETRIC && ideal != (double)request->size) {
        axis.centre = (double)request->extent / 2;
        axis.offset += axis.centre - (double)request->size / 2 / request->scale;
    }
    return axis;
}

static bool leaves_alone(const Request *request)
{
    return request->size == request->extent && (request->scale == 1 || request->size == 0) &&
           request->start == 0 && request->end == 1;
}

static Resize plan_resize(Eval *e, Requests requests, Coordinates mode, bool antialias)
{
    Resize spec = {0};
    bool keeps_shape = true;
    EACH (request, requests) {
        if (leaves_alone(request))
            continue;
        keeps_shape &= request->size == request->extent;
        spec.axes[spec.count] = place_samples(e, request, mode);
        spec.axes[spec.count++].widening = antialias ? 1 / request->scale : 0;
    }
    if (spec.count && keeps_shape) // ONNX Runtime then copies its input
        eval_disputed(e, "resampling that changes no size");
    return spec;
}

// ONNX Runtime interpolates even along a spatial axis that is left alone, and 0 times an infinity
// is NaN. It takes every axis for spatial where there are at most three.
static Resize with_idle_axes(Eval *e, Resize spec, const Tensor *x)
{
    if (!e->rules.spreads_non_finite || !spec.count || spec.filter.blend == BLEND_NEAREST)
        return spec;
    Axes idle = axes_from(t_rank(x) > 3 ? FIRST_SPATIAL : 0, t_rank(x));
    for (int i = 0; i < spec.count; i++)
        idle &= ~(1U << spec.axes[i].axis);
    for (int axis = 0; axis < t_rank(x); axis++)
        if (idle >> axis & 1)
            spec.axes[spec.count++] = (ResizeAxis){axis, t_dim(e, x, axis), .ratio = 1};
    return spec;
}

// Upsample, and Resize in opset 10, which takes the later element where it shrinks an axis.
static Tensor *resize_from_corner(Eval *e, Call *c)
{
    Tensor *x = call_tensor(c, "X");
    const char *scales = "roi scales"; // the second operand, which Resize later made its roi
    Resize all = plan_resize(e, read_requests(e, c, x, scales, false), ASYMMETRIC, false);
    Blend blend = (Blend)call_choice(c, "mode", "nearest linear");
    for (const ResizeAxis *axis = all.axes; axis < all.axes + all.count; axis++)
        x = math_resize(e, x, (Resize){1, {*axis}, {blend, axis->ratio > 1 ? PICK_UP : PICK_DOWN}});
    return x;
}

static Tensor *resize(Eval *e, Call *c)
{
    if (c->opset < 11)
        return resize_from_corner(e, c);
    Tensor *x = call_tensor(c, "X");
    Coordinates mode = (Coordinates)call_choice(
        c, "coordinate_transformation_mode",
        "half_pixel pytorch_half_pixel half_pixel_symmetric tf_half_pixel_for_nn asymmetric "
        "align_corners tf_crop_and_resize");
    Filter filter = {.blend = (Blend)call_choice(c, "mode", "nearest linear cubic"),
                     .pick = (Pick)call_choice(c, "nearest_mode",
                                               "round_prefer_floor round_prefer_ceil floor ceil"),
                     .edge = call_int(c, "exclude_outside") ? EDGE_EXCLUDE : EDGE_REPEAT,
                     .cubic_slope = call_float(c, "cubic_coeff_a")};
    Resize spec = plan_resize(e, read_requests(e, c, x, "scales", mode == CROP), mode,
                              call_int(c, "antialias") && filter.blend != BLEND_NEAREST);
    spec.filter = filter;
    spec.fill = call_float(c, "extrapolation_value");
    return math_resize(e, x, with_idle_axes(e, spec, x));
}

static Tensor *grid_sample(Eval *e, Call *c)
{
    static const Blend BLENDS[] = {BLEND_LINEAR, BLEND_NEAREST, BLEND_CUBIC};
    const char *modes = c->opset < 20 ? "bilinear nearest bicubic" : "linear nearest cubic";
    GridSample spec = {BLENDS[call_choice(c, "mode", modes)],
                       (GridPadding)call_choice(c, "padding_mode", "zeros border reflection"),
                       call_int(c, "align_corners")};
    return math_grid_sample(e, call_tensor(c, "X"), call_tensor(c, "grid"), spec);
}

static Tensor *affine_grid(Eval *e, Call *c)
{
    Ints size = call_ints(c, "size");
    bool aligns_corners = call_int(c, "align_corners");
    for (int axis = FIRST_SPATIAL; axis < size.count; axis++)
        if (aligns_corners && size.items[axis] == 1)
            eval_disputed(e, "aligning both corners with one element");
    return math_affine_grid(e, call_tensor(c, "theta"), size, aligns_corners);
}

static Tensor *roi_align(Eval *e, Call *c)
{
    bool is_shifted =
        call_choice(c, "coordinate_transformation_mode", "half_pixel output_half_pixel") == 0;
    Regions regions = {call_tensor(c, "rois"),
                       call_tensor(c, "batch_indices"),
                       call_float(c, "spatial_scale"),
                       {call_int(c, "output_height"), call_int(c, "output_width")},
                       .interpolates = true,
                       .half_pixel = c->opset >= 16 && is_shifted,
                       .takes_largest = call_choice(c, "mode", "avg max"),
                       .samples = call_int(c, "sampling_ratio")};
    return math_pool_regions(e, call_tensor(c, "X"), &regions);
}

static Tensor *max_roi_pool(Eval *e, Call *c)
{
    Tensor *rois = call_tensor(c, "rois");
    Ints bins = call_ints(c, "pooled_shape");
    if (bins.count != 2 || t_rank(rois) != 2 || dims_conflict(t_dim(e, rois, 1), 5))
        return eval_fail(e,
                         "it needs two sizes in its pooled_shape, and five numbers for a region");
    Regions regions = {t_slice(e, rois, 1, 1, 4, 1),
                       math_select(e, rois, 1, 0),
                       call_float(c, "spatial_scale"),
                       {bins.items[0], bins.items[1]}};
    return math_pool_regions(e, call_tensor(c, "X"), &regions);
}

const Operator ONNX_SAMPLING[] = {
    {"Resize", resize},
    {"Upsample", resize_from_corner},
    {"GridSample", grid_sample},
    {"AffineGrid", affine_grid},
    {"RoiAlign", roi_align},
    {"MaxRoiPool", max_roi_pool},
    {0},
};
