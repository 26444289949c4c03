// Each of these works out coordinates with their noise, and leaves the rest to samples.c.
#include "runtime/ops/math/grids.h"

#include "runtime/ops/math/math.h"
#include "runtime/ops/math/samples.h"
#include "runtime/tensor/noise.h"

// Whether the coordinate is exactly halfway between two elements, which every formula then finds.
// Beyond a mirror it is a tie all the same, as some kernels round first and some reflect first.
static Expr *is_exact_half(Eval *e, Expr *at, Expr *carried, Dim extent, GridPadding padding)
{
    Record *r = &e->record;
    Expr *half = expr_float(r, 0.5);
    Expr *is_half = MAP(r, FN_EQUAL, MAP(r, FN_SUB, at, MAP(r, FN_FLOOR, at)), half);
    if (carried)
        is_half = MAP(r, FN_AND, is_half, MAP(r, FN_EQUAL, carried, expr_float(r, 0)));
    if (padding != GRID_REFLECTION)
        return is_half;
    Expr *from_centre = MAP(r, FN_SUB, at, expr_float(r, ((double)extent - 1) / 2));
    return MAP(
        r, FN_AND, is_half,
        MAP(r, FN_LESS_EQUAL, MAP(r, FN_ABS, from_centre), expr_float(r, (double)extent / 2)));
}

// From [-1, 1] to elements. PyTorch does this in the dtype itself, with about three roundings.
static Coordinate grid_coordinate(Eval *e, Tensor *place, Dim extent, GridSample spec)
{
    Record *r = &e->record;
    double centre = ((double)extent - 1) / 2;
    Expr *slope = expr_float(r, spec.aligns_corners ? centre : centre + 0.5);
    Expr *scaled = MAP(r, FN_MUL, place->value, slope);
    Expr *at = MAP(r, FN_ADD, scaled, expr_float(r, centre));
    if (!eval_has_budget(e))
        return math_coordinate(e, at, NULL);

    Expr *size = MAP(r, FN_ADD, MAP(r, FN_ABS, scaled), slope);
    Expr *carried = noise_through(e, slope, t_noise(e, place));
    Format format = eval_partial_format(e, place->dtype);
    Expr *noise = noise_rounded(e, size, carried, format, 2);
    if (spec.blend == BLEND_NEAREST && ldexp(1, format.bits - 2) > (double)extent)
        noise = MAP(r, FN_SELECT, is_exact_half(e, at, carried, extent, spec.padding),
                    expr_float(r, 0), noise);
    return math_coordinate(e, at, noise);
}

static Filter grid_filter(const Eval *e, DType dtype, GridSample spec)
{
    EdgeMode mirror = spec.aligns_corners ? EDGE_MIRROR_CENTRES : EDGE_MIRROR;
    return (Filter){.blend = spec.blend,
                    .pick = PICK_HALF_EVEN,
                    .edge = spec.padding == GRID_ZEROS    ? EDGE_ZEROS
                            : spec.padding == GRID_BORDER ? EDGE_REPEAT
                                                          : mirror,
                    .cubic_slope = -0.75,
                    .format = rules_storage(&e->rules, dtype)};
}

Tensor *math_grid_sample(Eval *e, Tensor *x, Tensor *grid, GridSample spec)
{
    int rank = t_rank(x) - FIRST_SPATIAL;
    if (rank < 1 || t_rank(grid) != t_rank(x) || !t_is_float(grid) ||
        dims_conflict(t_dim(e, grid, -1), rank) || dims_conflict(t_dim(e, grid, 0), t_dim(e, x, 0)))
        return eval_fail(e, "its grid does not fit its input");
    Shape shape = *t_shape(x);
    Tensor *places = t_transpose(e, t_merge_axes(e, grid, 1, rank + 1), 1, 2);
    Coordinate at[MAX_RANK] = {0};
    for (int i = 0; i < rank; i++) {
        at[i] = grid_coordinate(e, t_slice(e, places, 1, rank - 1 - i, 1, 1),
                                t_dim(e, x, FIRST_SPATIAL + i), spec);
        shape.dims[FIRST_SPATIAL + i] = t_dim(e, grid, 1 + i);
    }
    return t_reshape(e, math_sample(e, x, at, rank, grid_filter(e, x->dtype, spec)), &shape);
}

// The index along `axis` of each element of `shape`, as a float, in row-major order.
static Expr *indices_along(Eval *e, const Shape *shape, int axis)
{
    Tensor *line = t_iota(e, &(Shape){1, {shape->dims[axis]}});
    Tensor *all = t_broadcast(e, t_unsqueeze(e, line, axes_from(1, shape->rank - axis)), shape);
    return MAP(&e->record, FN_FROM_INT, t_merge_axes(e, all, 0, shape->rank)->value);
}

// Kernels step from an end, so a place near 0 has the error of one near 1.
static Tensor *regular_places(Eval *e, const Shape *plane, int axis, DType dtype,
                              bool aligns_corners)
{
    Record *r = &e->record;
    double count = (double)plane->dims[axis], span = fmax(count - aligns_corners, 1);
    Expr *centred = MAP(r, FN_SUB, indices_along(e, plane, axis), expr_float(r, (count - 1) / 2));
    return t_result(e, dtype, MAP(r, FN_DIV, centred, expr_float(r, span / 2)),
                    noise_rounded(e, expr_float(r, 1), NULL, rules_storage(&e->rules, dtype), 3));
}

Tensor *math_affine_grid(Eval *e, Tensor *theta, Ints size, bool aligns_corners)
{
    int rank = size.count - FIRST_SPATIAL;
    if (rank < 1 || size.count > MAX_RANK || !t_is_float(theta) ||
        shapes_conflict(t_shape(theta), &(Shape){3, {size.items[0], rank, rank + 1}}))
        return eval_fail(e, "its theta does not fit its size");
    Shape plane = eval_shape(e, (Ints){rank, size.items + FIRST_SPATIAL});
    Shape shape = {size.count, {t_dim(e, theta, 0)}};
    Tensor *rows[MAX_RANK] = {0};
    for (int i = 0; i < rank; i++) {
        shape.dims[1 + i] = plane.dims[i];
        rows[rank - 1 - i] =
            t_unsqueeze(e, regular_places(e, &plane, i, theta->dtype, aligns_corners), 1U << 0);
    }
    shape.dims[1 + rank] = rank;
    rows[rank] = t_full(e, theta->dtype, t_shape(rows[0]), 1);
    Tensor *moved = math_matmul(e, theta, t_concat(e, rows, rank + 1, 0));
    return t_reshape(e, t_transpose(e, moved, 1, 2), &shape);
}

// `offsets` is [batch, groups, taps, outputs], and `places` is [within a window..., windows...].
static Coordinate deformed_coordinate(Eval *e, Tensor *offsets, const Shape *places,
                                      const Windows *spec, int i)
{
    Record *r = &e->record;
    const WindowAxis *axis = &spec->axes[i];
    Expr *start = MAP(r, FN_MUL, indices_along(e, places, spec->rank + i),
                      expr_float(r, (double)axis->stride));
    Expr *step = MAP(r, FN_MUL, indices_along(e, places, i), expr_float(r, (double)axis->dilation));
    Expr *regular =
        MAP(r, FN_SUB, MAP(r, FN_ADD, start, step), expr_float(r, (double)axis->before));
    Tensor *flat = t_unsqueeze(e, t_merge_axes(e, offsets, 2, 4), 1U << 2);
    Tensor *at = t_may_round(e, t_add(e, flat, t_exact(e, regular, offsets->dtype)));
    return math_coordinate(e, at->value, at->noise);
}

// [batch, channels, taps, outputs]
static Tensor *deformed_patches(Eval *e, Tensor *x, Deformation by, const Windows *spec,
                                const Shape *places)
{
    Record *r = &e->record;
    Dim batch = t_dim(e, x, 0), taps = record_span(r, places, 0, spec->rank),
        outputs = record_span(r, places, spec->rank, places->rank);
    Tensor *offsets =
        t_reshape(e, by.offsets, &(Shape){5, {batch, by.groups, taps, spec->rank, outputs}});
    Coordinate at[MAX_RANK] = {0};
    for (int i = 0; i < spec->rank; i++)
        at[i] = deformed_coordinate(e, math_select(e, offsets, 3, i), places, spec, i);
    Tensor *grouped =
        t_split_axis(e, x, 1, by.groups, dim_div(r->symbols, t_dim(e, x, 1), by.groups));
    Tensor *patches = math_sample(e, grouped, at, spec->rank,
                                  grid_filter(e, x->dtype, (GridSample){BLEND_LINEAR}));
    patches = t_split_axis(e, patches, -1, taps, outputs);
    if (by.mask)
        patches = t_mul(e, t_may_round(e, patches),
                        t_reshape(e, by.mask, &(Shape){5, {batch, by.groups, 1, taps, outputs}}));
    return t_merge_axes(e, t_may_round(e, patches), 1, 3);
}

Tensor *math_deformed_convolution(Eval *e, Tensor *x, Tensor *weight, Tensor *bias,
                                  Deformation deformation, Windows spec)
{
    Shape windows = *t_shape(math_windows(e, x, &spec, 0)), places = {2 * spec.rank};
    Shape result = windows;
    result.rank = FIRST_SPATIAL + spec.rank;
    result.dims[1] = t_dim(e, deformation.offsets, 1);
    if (eval_failed(e) || !t_is_float(x) || deformation.groups < 1 ||
        shapes_conflict(&result, t_shape(deformation.offsets)))
        return eval_fail(e, "its offsets do not fit its input and its windows");
    for (int i = 0; i < spec.rank; i++) {
        places.dims[i] = spec.axes[i].size;
        places.dims[spec.rank + i] = windows.dims[FIRST_SPATIAL + i];
    }
    // With the taps taken as channels, what is left is a convolution of size 1.
    Tensor *patches = t_merge_axes(e, deformed_patches(e, x, deformation, &spec, &places), 1, 3);
    Tensor *filters = t_unsqueeze(e, t_merge_axes(e, weight, 1, t_rank(weight)), 1U << 2);
    result.dims[1] = t_dim(e, weight, 0);
    Windows pointwise = {.rank = 1, .axes = {{1, 1, 1}}, .groups = spec.groups};
    return t_reshape(e, math_convolution(e, patches, filters, bias, pointwise), &result);
}
