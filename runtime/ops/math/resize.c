#include "runtime/ops/math/math.h"
#include "runtime/tensor/noise.h"

// `at` holds a coordinate for each output along the axis. Those outside take the nearest edge.
static Tensor *sample(Eval *e, Tensor *x, int axis, Expr *at)
{
    Record *r = &e->record;
    Dim last = t_dim(e, x, axis) - 1;
    at = MAP(r, FN_MAX, MAP(r, FN_MIN, at, expr_float(r, (double)last)), expr_float(r, 0));
    Expr *lower = MAP(r, FN_TO_INT, at, expr_int(r, DTYPE_I64));
    Expr *upper = MAP(r, FN_INT_MIN, MAP(r, FN_INT_ADD, lower, expr_int(r, 1)), expr_int(r, last));
    Tensor *share =
        t_unsqueeze(e, t_exact(e, MAP(r, FN_SUB, at, MAP(r, FN_FROM_INT, lower)), x->dtype),
                    axes_from(1, t_rank(x) - axis));
    share = t_may_round(e, share);
    Tensor *below = math_take(e, x, t_exact(e, lower, DTYPE_I64), axis);
    Tensor *above = math_take(e, x, t_exact(e, upper, DTYPE_I64), axis);
    Tensor *rest = t_may_round(e, t_sub(e, t_scalar(e, 1), share));
    return t_add(e, t_mul(e, below, rest), t_mul(e, above, share));
}

static Expr *change_at(Eval *e, Tensor *x, int axis, Expr *at, const Tensor *from)
{
    Record *r = &e->record;
    return MAP(r, FN_ABS, MAP(r, FN_SUB, sample(e, x, axis, at)->value, from->value));
}

Tensor *math_resize_linear(Eval *e, Tensor *x, Resize spec)
{
    Record *r = &e->record;
    eval_note(e, LOWERING_RESIZE, &spec, sizeof spec);
    Shape shape = *t_shape(x);
    shape.dims[spec.axis] = spec.size;
    if (e->rules.mode == MODE_SHAPES)
        return t_unknown(e, x->dtype, &shape);
    if (!t_is_float(x))
        return eval_unsupported(e, "resizing %s tensors is not supported", dtype_name(x->dtype));
    Expr *scaled = MAP(r, FN_MUL, MAP(r, FN_FROM_INT, expr_iota(r, &(Shape){1, {spec.size}})),
                       expr_float(r, spec.ratio));
    Expr *at = MAP(r, FN_ADD, scaled, expr_float(r, spec.offset));
    Tensor *y = sample(e, x, spec.axis, at);
    if (!eval_has_budget(e))
        return y;

    // Kernels work out coordinates in f32, with about three roundings, and that noise passes
    // through the local slope. The slope differs on the two sides of an input, so both are tried.
    Expr *size = MAP(r, FN_ADD, scaled, expr_float(r, MAX(spec.ratio, 1) + spec.centre));
    Expr *reach = noise_reach(e, noise_rounded(e, size, NULL, format_of(DTYPE_F32), 3));
    Expr *rise = change_at(e, x, spec.axis, MAP(r, FN_ADD, at, reach), y);
    Expr *fall = change_at(e, x, spec.axis, MAP(r, FN_SUB, at, reach), y);
    Expr *moved = noise_through(e, MAP(r, FN_MAX, rise, fall),
                                expr_float(r, 1 / (SCORE_LIMIT * SCORE_LIMIT)));
    return t_may_round(e, t_with(e, y, y->value, noise_add(e, y->noise, moved)));
}

Dim math_scaled_size(Dim extent, double scale)
{
    double size = (double)extent * scale;
    return dim_is_known(extent) && size >= 0 && size <= (double)MAX_ELEMENTS ? (Dim)size
                                                                             : DIM_UNKNOWN;
}
