// Resizing samples one axis after another. Kernels work out its coordinates in f32.
#include "runtime/ops/math/math.h"
#include "runtime/ops/math/samples.h"
#include "runtime/tensor/noise.h"

static Expr *in_f32(Record *r, Expr *x)
{
    return MAP(r, FN_ROUND_TO, x, expr_int(r, DTYPE_F32));
}

static Expr *output_places(Record *r, const ResizeAxis *axis)
{
    return MAP(r, FN_ADD, MAP(r, FN_FROM_INT, expr_iota(r, &(Shape){1, {axis->size}})),
               expr_float(r, axis->shift));
}

// With the noise of about three roundings.
static Tensor *coordinates(Eval *e, const ResizeAxis *axis)
{
    Record *r = &e->record;
    Expr *scaled = MAP(r, FN_MUL, output_places(r, axis), expr_float(r, axis->ratio));
    Expr *size =
        MAP(r, FN_ADD, MAP(r, FN_ABS, scaled), expr_float(r, fabs(axis->offset) + axis->centre));
    Expr *noise = noise_rounded(e, size, NULL, format_of(DTYPE_F32), 3);
    Expr *zero = expr_float(r, 0);
    return t_result(e, DTYPE_F64, MAP(r, FN_ADD, scaled, expr_float(r, axis->offset)),
                    noise ? MAP(r, FN_SELECT, MAP(r, FN_EQUAL, size, zero), zero, noise) : NULL);
}

static void widen_to(Record *r, Coordinate *at, Expr *other)
{
    at->lowest = MAP(r, FN_MIN, at->lowest, other);
    at->highest = MAP(r, FN_MAX, at->highest, other);
}

// A simple ratio puts many coordinates right on a boundary between two nearest elements, and noise
// would make a tie of each. So these bounds are only as wide as the ways to work one out: exactly,
// or in f32 by the ratio or by the scale, with the product rounded or fused.
static Coordinate coordinates_by_each_formula(Eval *e, const ResizeAxis *axis, Expr *exact)
{
    Record *r = &e->record;
    Expr *places = in_f32(r, output_places(r, axis)), *offset = expr_float(r, axis->offset);
    // Our own rounding must not move a coordinate off a boundary.
    Expr *grain = expr_float(r, 0x1p28);
    exact = MAP(r, FN_DIV, MAP(r, FN_RINT, MAP(r, FN_MUL, exact, grain)), grain);
    Coordinate at = {in_f32(r, exact), exact, exact};
    widen_to(r, &at, at.value);

    float scale = (float)(1 / axis->ratio);
    Expr *products[] = {MAP(r, FN_MUL, places, expr_float(r, (float)axis->ratio)),
                        MAP(r, FN_MUL, places, expr_float(r, 1 / scale)),
                        MAP(r, FN_DIV, places, expr_float(r, scale))};
    for (size_t i = 0; i < COUNT_OF(products); i++) {
        widen_to(r, &at, in_f32(r, MAP(r, FN_ADD, products[i], offset)));
        widen_to(r, &at, in_f32(r, MAP(r, FN_ADD, in_f32(r, products[i]), offset)));
    }
    return at;
}

static Tensor *resize_axis(Eval *e, Tensor *x, const ResizeAxis *axis, Filter filter)
{
    if (axis->size && axis->widening > 2 * ((double)t_dim(e, x, axis->axis) + 1))
        return eval_fail(e, "its scale is too small to give its size");
    Tensor *noisy = coordinates(e, axis);
    bool is_plain = filter.blend == BLEND_NEAREST && !axis->crops && axis->centre == 0;
    Coordinate at = is_plain ? coordinates_by_each_formula(e, axis, noisy->value)
                             : math_coordinate(e, noisy->value, noisy->noise);
    filter.widening = axis->widening;
    filter.format = format_of(DTYPE_F32);
    Tensor *y = math_sample(e, t_transpose(e, x, axis->axis, -1), &at, 1, filter);
    return t_transpose(e, filter.blend == BLEND_NEAREST ? y : t_may_round(e, y), axis->axis, -1);
}

static Tensor *fill_outside(Eval *e, Tensor *y, const ResizeAxis *axis, Dim extent, double fill)
{
    Tensor *at = t_unsqueeze(e, coordinates(e, axis), axes_from(1, t_rank(y) - axis->axis));
    Tensor *filler = t_cast(e, t_scalar(e, fill), y->dtype);
    y = t_where(e, t_less(e, at, t_scalar(e, 0)), filler, y);
    return t_where(e, t_less(e, t_scalar(e, (double)extent - 1), at), filler, y);
}

static Tensor *resize_integers(Eval *e, Tensor *x, Resize spec)
{
    if (eval_has_budget(e))
        return eval_undetermined(e, "each runtime interpolates integers in its own fixed point");
    DTypeTraits traits = dtype_traits(x->dtype);
    Tensor *y = t_round_whole(e, FN_RINT, math_resize(e, t_treat_as(e, x, DTYPE_F64), spec));
    Tensor *lowest = t_scalar(e, traits.kind == KIND_SIGNED ? -traits.largest - 1 : 0);
    return t_cast(e, math_clip(e, y, lowest, t_scalar(e, traits.largest)), x->dtype);
}

Tensor *math_resize(Eval *e, Tensor *x, Resize spec)
{
    eval_invoke(e, (LoweringCall){LOWERING_RESIZE, &spec, {&x}});
    const ResizeAxis *end = spec.axes + spec.count;
    Shape shape = *t_shape(x);
    for (const ResizeAxis *axis = spec.axes; axis < end; axis++)
        shape.dims[axis->axis] = axis->size;
    if (e->rules.mode == MODE_SHAPES || eval_failed(e))
        return t_unknown(e, x->dtype, &shape);
    if (spec.count && !t_is_float(x) && spec.filter.blend != BLEND_NEAREST)
        return resize_integers(e, x, spec);

    Tensor *y = x;
    for (const ResizeAxis *axis = spec.axes; axis < end; axis++)
        y = resize_axis(e, y, axis, spec.filter);
    for (const ResizeAxis *axis = spec.axes; axis < end && !eval_failed(e); axis++)
        if (axis->crops)
            y = fill_outside(e, y, axis, t_dim(e, x, axis->axis), spec.fill);
    return y;
}

Dim math_scaled_size(Eval *e, Dim extent, double scale, DType arithmetic)
{
    if (scale >= 1 && scale <= INT32_MAX && scale == trunc(scale))
        return dim_mul(e->record.symbols, extent, (Dim)scale);
    if (!(scale > 0))
        eval_fail(e, "a scale of %g is not positive", scale);
    double size = (double)extent * scale;
    size = arithmetic == DTYPE_F32 ? (float)size : size;
    return dim_is_known(extent) && size >= 0 && size <= (double)MAX_ELEMENTS ? (Dim)size
                                                                             : DIM_UNKNOWN;
}
