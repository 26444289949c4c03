// The boxes decide how many elements each bin has, so they are read on the host.
#include "runtime/ops/math/regions.h"

#include "runtime/ops/math/math.h"
#include "runtime/ops/math/samples.h"
#include "runtime/tensor/noise.h"

enum { IMAGE_RANK = 4, MAX_REGION_SAMPLES = 1 << 24, MAX_COORDINATE = 1 << 30 };

// A box along one axis, in its own units.
typedef struct Side {
    double start, end;
    double noise; // of the two ends together
} Side;

typedef struct Region {
    Tensor *image; // [1, channels, rows, columns]
    Side sides[2];
} Region;

// Where the host can read them. `noises` has no base if the boxes are exact.
typedef struct Fetched {
    View boxes, noises, images;
} Fetched;

static double element(const View *view, int64_t index)
{
    return view->base ? cell_as_double(view_get(view, index), view->dtype) : 0;
}

static Fetched fetch_regions(Eval *e, const Regions *all)
{
    Fetched fetched = {0};
    Expr *noise = t_noise(e, all->boxes);
    if (noise)
        record_fetch(&e->record, noise, &fetched.noises);
    t_fetch(e, all->boxes, &fetched.boxes);
    t_require_certain(e, t_round_whole(e, FN_RINT, all->images), "a region's image");
    t_fetch(e, all->images, &fetched.images);
    return fetched;
}

static Region read_region(Eval *e, Tensor *x, const Regions *all, const Fetched *fetched, Dim index)
{
    const View *boxes = &fetched->boxes, *noises = &fetched->noises;
    double image = element(&fetched->images, index);
    if (!(image >= 0 && image < (double)t_dim(e, x, 0)))
        eval_fail(e, "region %lld is in no image of the batch", (long long)index);
    Region region = {.image = t_slice(e, x, 0, eval_failed(e) ? 0 : (Dim)image, 1, 1)};
    for (int i = 0; i < 2; i++) {
        int64_t start = 4 * index + 1 - i, end = start + 2;
        Side side = {element(boxes, start), element(boxes, end),
                     element(noises, start) + element(noises, end)};
        if (!((fabs(side.start) + fabs(side.end)) * fabs(all->scale) < MAX_COORDINATE))
            eval_unsupported(e, "a box that is huge or not finite is not supported");
        else if (!isfinite(side.noise))
            eval_undetermined(e, "a box depends on a tie");
        region.sides[i] = side;
    }
    return region;
}

// The bins along one axis, in elements.
typedef struct Bins {
    double start, width;
    double noise;   // of any coordinate among them
    Dim samples[2]; // in each: the fewest and the most that a kernel may take
} Bins;

static Bins place_bins(Eval *e, Side side, Dim count, const Regions *all)
{
    double scale = all->scale;
    double shift = all->half_pixel ? 0.5 : 0, least = all->half_pixel ? -INFINITY : 1;
    double start = side.start * scale - shift, end = side.end * scale - shift;
    Format format = rules_storage(&e->rules, all->boxes->dtype);
    double size = fabs(start) + fabs(end) + 1, rounding = pow(size * format_unit(format), 2);
    Bins bins = {start,
                 fmax(end - start, least) / (double)count,
                 side.noise * scale * scale + rounding,
                 {all->samples, all->samples}};
    if (all->samples)
        return bins;
    // Bins of a whole width are common, and are no tie where nothing on the way is rounded.
    bool is_exact = side.noise == 0 && round_to_float(start, format.range) == start &&
                    round_to_float(end, format.range) == end;
    double reach = is_exact || !eval_has_budget(e) ? 0 : SCORE_LIMIT * sqrt(bins.noise);
    for (int i = 0; i < 2; i++) {
        double width = fmax(end - start + (i ? reach : -reach), least) / (double)count;
        bins.samples[i] = (Dim)fmax(0, fmin(ceil(width), MAX_COORDINATE));
    }
    if (bins.samples[1] - bins.samples[0] > 1)
        eval_undetermined(e, "a box is too uncertain to say how many samples it takes");
    return bins;
}

// `layout` is [bins down, samples down, bins across, samples across].
static Coordinate sample_places(Eval *e, const Bins *bins, const Shape *layout, int axis)
{
    Record *r = &e->record;
    Shape line = {4, {1, 1, 1, 1}};
    int first = 2 * axis;
    line.dims[first] = layout->dims[first];
    line.dims[first + 1] = layout->dims[first + 1];
    double step = bins->width / (double)line.dims[first + 1];
    Expr *steps = MAP(r, FN_MUL, MAP(r, FN_FROM_INT, expr_iota(r, &line)), expr_float(r, step));
    Expr *at = MAP(r, FN_ADD, steps, expr_float(r, bins->start + step / 2));
    return math_coordinate(e, expr_rows(r, expr_broadcast(r, at, layout), ~0U),
                           expr_float(r, bins->noise));
}

static Tensor *align_with(Eval *e, Tensor *image, const Bins bins[2], Shape layout,
                          const Regions *all)
{
    Shape shape = {4, {1, t_dim(e, image, 1), layout.dims[0], layout.dims[2]}};
    Dim count = record_span(&e->record, &layout, 0, layout.rank);
    if (count == 0)
        return t_full(e, image->dtype, &shape, 0);
    if (!dim_is_known(count) || count > MAX_REGION_SAMPLES)
        return eval_unsupported(e, "more than %d samples in a region are not supported",
                                MAX_REGION_SAMPLES);
    Coordinate at[] = {sample_places(e, &bins[0], &layout, 0),
                       sample_places(e, &bins[1], &layout, 1)};
    Filter filter = {
        .blend = BLEND_LINEAR, .edge = EDGE_MARGIN, .takes_largest = all->takes_largest};
    // Once they are finished, a mean allows for the samples' having one error, as their box gives.
    Tensor *samples = t_finish(e, math_sample(e, image, at, 2, filter));
    samples = t_reshape(
        e, samples,
        &(Shape){5,
                 {shape.dims[1], layout.dims[0], layout.dims[1], layout.dims[2], layout.dims[3]}});
    return t_reshape(e, (all->takes_largest ? t_max : t_mean)(e, samples, 1U << 2 | 1U << 4),
                     &shape);
}

static Tensor *align_region(Eval *e, const Region *region, const Regions *all)
{
    Bins bins[2];
    for (int i = 0; i < 2; i++)
        bins[i] = place_bins(e, region->sides[i], all->bins[i], all);
    VEC(Tensor *) options = {0};
    for (Dim down = bins[0].samples[0]; down <= bins[0].samples[1] && !eval_failed(e); down++)
        for (Dim across = bins[1].samples[0]; across <= bins[1].samples[1] && !eval_failed(e);
             across++) {
            Shape layout = {4, {all->bins[0], down, all->bins[1], across}};
            Tensor *one = align_with(e, region->image, bins, layout, all);
            PUSH(&e->record.arena, options, one);
        }
    return options.count ? math_any_of(e, options.items, (int)options.count) : region->image;
}

static Dim whole_corner(Eval *e, double corner, double noise, double scale, bool in_f32)
{
    double at = corner * scale, reach = SCORE_LIMIT * sqrt(noise) * fabs(scale);
    if (round(at - reach) != round(at + reach))
        eval_undetermined(e, "a box's corner depends on a tie");
    return (Dim)round(in_f32 ? (float)at : at);
}

// Where bin `index` starts, as a real number. In f32 a whole one may come out on either side.
static double bin_edge(Dim index, Dim length, Dim count, bool in_f32)
{
    return in_f32 ? (float)index * ((float)length / (float)count)
                  : (double)index * (double)length / (double)count;
}

// Replaces `axis` with the largest element of each bin, or minus infinity.
static Tensor *max_of_bins(Eval *e, Tensor *x, int axis, Side side, const Regions *all, bool in_f32)
{
    Dim start = whole_corner(e, side.start, side.noise, all->scale, in_f32);
    Dim length = MAX(whole_corner(e, side.end, side.noise, all->scale, in_f32) - start + 1, 1);
    Dim count = all->bins[axis - FIRST_SPATIAL], extent = t_dim(e, x, axis);
    Dim widest = MIN(length / count + 3, extent);
    Cell *cells = NULL;
    Tensor *index = t_on_host(e, DTYPE_I64, &(Shape){2, {count, widest}}, &cells);
    for (Dim i = 0; cells && i < count; i++) {
        Dim first = MAX(start + (Dim)floor(bin_edge(i, length, count, in_f32)), 0);
        Dim end = MIN(start + (Dim)ceil(bin_edge(i + 1, length, count, in_f32)), extent);
        for (Dim tap = 0; tap < widest; tap++)
            cells[i * widest + tap].i = first + tap < end ? first + tap : -1;
    }
    Tensor *is_inside =
        t_unsqueeze(e, t_less_equal(e, t_int(e, 0), index), axes_from(2, IMAGE_RANK + 1 - axis));
    Tensor *taps = t_where(e, is_inside, math_take(e, x, index, axis), t_scalar(e, -INFINITY));
    return t_squeeze(e, t_max(e, taps, 1U << (axis + 1)), 1U << (axis + 1));
}

static Tensor *max_of_region(Eval *e, const Region *region, const Regions *all, bool in_f32)
{
    Tensor *y = region->image, *inside = t_full(e, y->dtype, t_shape(t_slice(e, y, 1, 0, 1, 1)), 0);
    for (int i = 0; i < 2; i++) {
        y = max_of_bins(e, y, FIRST_SPATIAL + i, region->sides[i], all, in_f32);
        inside = max_of_bins(e, inside, FIRST_SPATIAL + i, region->sides[i], all, in_f32);
    }
    Tensor *zero = t_scalar(e, 0);
    return t_where(e, t_equal(e, t_without_noise(e, inside), zero), y, zero);
}

static Tensor *max_pool_region(Eval *e, const Region *region, const Regions *all)
{
    Tensor *options[] = {max_of_region(e, region, all, true), max_of_region(e, region, all, false)};
    return math_any_of(e, options, COUNT_OF(options));
}

Tensor *math_pool_regions(Eval *e, Tensor *x, const Regions *all)
{
    Dim count = t_dim(e, all->boxes, 0);
    if (t_rank(x) != IMAGE_RANK || !t_is_float(x) || !t_is_float(all->boxes) ||
        shapes_conflict(t_shape(all->boxes), &(Shape){2, {count, 4}}) ||
        shapes_conflict(t_shape(all->images), &(Shape){1, {count}}))
        return eval_fail(e,
                         "it needs floating-point images, and a box and an image for each region");
    if (all->bins[0] < 1 || all->bins[1] < 1 || all->samples < 0 ||
        all->samples > MAX_REGION_SAMPLES)
        return eval_fail(e, "its number of bins or of samples is out of range");
    Shape shape = {4, {count, t_dim(e, x, 1), all->bins[0], all->bins[1]}};
    if (e->rules.mode == MODE_SHAPES || !shape_validate(&shape, &e->record.error))
        return t_unknown(e, x->dtype, &shape);
    if (shape_count(&shape) == 0)
        return t_full(e, x->dtype, &shape, 0);

    // Planes that are not packed would otherwise be copied for each region.
    x = t_reshape(e, t_settle(e, t_merge_axes(e, x, FIRST_SPATIAL, IMAGE_RANK)), t_shape(x));
    Fetched fetched = fetch_regions(e, all);
    VEC(Tensor *) pooled = {0};
    for (Dim i = 0; i < count && !eval_failed(e); i++) {
        Region region = read_region(e, x, all, &fetched, i);
        if (!eval_failed(e))
            PUSH(
                &e->record.arena, pooled,
                t_settle(e, (all->interpolates ? align_region : max_pool_region)(e, &region, all)));
    }
    return t_concat(e, pooled.items, (int)pooled.count, 0);
}
