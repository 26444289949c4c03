// A pool is a reduction over a view of its windows.
#include "runtime/ops/math/contest.h"
#include "runtime/ops/math/math.h"
#include "runtime/ops/math/reductions.h"
#include "runtime/tensor/noise.h"

static Axes within_window(const Windows *spec)
{
    return axes_from(FIRST_SPATIAL + spec->rank, FIRST_SPATIAL + 2 * spec->rank);
}

static Tensor *windows_for_maximum(Eval *e, Tensor *x, const Windows *spec)
{
    DTypeTraits traits = dtype_traits(x->dtype);
    double lowest = traits.kind == KIND_FLOAT    ? -INFINITY
                    : traits.kind == KIND_SIGNED ? -traits.largest - 1
                                                 : 0;
    return math_windows(e, x, spec, lowest);
}

// Kernels differ on which of several NaNs wins, so those get noise, which makes equals a tie.
static Tensor *as_contested(Eval *e, Tensor *values)
{
    Record *r = &e->record;
    values = math_as_compared(e, values);
    if (!t_is_float(values))
        return values;
    Expr *noise = t_noise(e, values);
    return t_result(e, values->dtype, values->value,
                    MAP(r, FN_SELECT, MAP(r, FN_EQUAL, values->value, values->value),
                        noise ? noise : expr_float(r, 0), expr_float(r, 1)));
}

// Both end in `rank` axes of taps. Padding is at position -1.
static Tensor *position_of_maximum(Eval *e, Tensor *values, Tensor *positions, int rank)
{
    Record *r = &e->record;
    int kept = eval_axis(e, -rank, t_rank(values));
    positions = t_merge_axes(e, t_broadcast(e, positions, t_shape(values)), kept, kept + rank);
    values = t_merge_axes(e, values, kept, kept + rank);
    Expr *places = positions->value, *zero = expr_int(r, 0);
    Expr *winner =
        expr_gather(r, places, expr_arg_max(r, order_key(e, values->dtype, values->value)), kept);
    // Padding wins only where every element is as low as it is, and then the first real one counts.
    Expr *first_real =
        expr_gather(r, places, expr_arg_max(r, MAP(r, FN_INT_LESS_EQUAL, zero, places)), kept);
    Expr *chosen = MAP(r, FN_SELECT, MAP(r, FN_INT_LESS, winner, zero), first_real, winner);
    Expr *undecided =
        expr_reduce(r, FN_ADD, noise_only_undecided(e, t_noise(e, values)), 1U << kept);
    Contest contest = {as_contested(e, values), places, .descending = true, .axis = -1};
    return t_squeeze(e, math_contest(e, t_result(e, DTYPE_I64, chosen, undecided), contest),
                     1U << kept);
}

Maxima math_max_pool(Eval *e, Tensor *x, Tensor *positions, Windows spec)
{
    if (positions)
        positions = position_of_maximum(e, windows_for_maximum(e, x, &spec),
                                        math_windows(e, positions, &spec, -1), spec.rank);
    eval_invoke(e, (LoweringCall){LOWERING_POOL, &spec});
    Axes taps = within_window(&spec);
    return (Maxima){t_squeeze(e, t_max(e, windows_for_maximum(e, x, &spec), taps), taps),
                    positions};
}

static Tensor *average_of(Eval *e, Tensor *terms, Tensor *divisor, Axes axes)
{
    divisor = (t_is_float(terms) ? t_treat_as : t_cast)(e, divisor, terms->dtype);
    return t_squeeze(e, t_div(e, t_sum(e, terms, axes), divisor), axes);
}

Tensor *math_average_pool(Eval *e, Tensor *x, Windows spec)
{
    eval_invoke(e, (LoweringCall){LOWERING_POOL, &spec});
    eval_invoke(e, (LoweringCall){LOWERING_AVERAGE, &spec});
    Axes axes = within_window(&spec);
    Tensor *divisor =
        spec.divisor ? t_int(e, spec.divisor) : t_sum(e, math_windows_counted(e, x, &spec), axes);
    return average_of(e, math_windows(e, x, &spec, 0), divisor, axes);
}

Tensor *math_lp_over(Eval *e, Tensor *x, Axes axes, double p)
{
    if (!t_is_float(x) || !(p > 0))
        return eval_fail(e, "a p-norm needs a floating-point operand and a positive p");
    return math_vector_norm(e, x, axes, p);
}

Tensor *math_lp_pool(Eval *e, Tensor *x, double p, Windows spec)
{
    eval_invoke(e, (LoweringCall){LOWERING_POOL, &spec});
    Axes axes = within_window(&spec);
    return t_squeeze(e, math_lp_over(e, math_windows(e, x, &spec, 0), axes, p), axes);
}

Tensor *math_unpool(Eval *e, Tensor *x, Tensor *positions, const Shape *shape, int first)
{
    if (shapes_conflict(t_shape(x), t_shape(positions)))
        return eval_fail(e, "its indices do not have the shape of its input");
    Tensor *zeros = t_merge_axes(e, t_full(e, x->dtype, shape, 0), first, shape->rank);
    return t_reshape(e,
                     t_scatter(e, zeros, t_merge_axes(e, positions, first, t_rank(x)),
                               t_merge_axes(e, x, first, t_rank(x)), first, FN_COPY),
                     shape);
}

// The taps of `count` windows that stretch to cover `extent`, as [windows, taps].
typedef struct Stretch {
    Tensor *index;   // a short window repeats its last element
    Tensor *is_real; // false for those repeats
} Stretch;

static Stretch stretch_windows(Eval *e, Dim extent, Dim count)
{
    Tensor *divisor = t_int(e, count);
    Tensor *scaled = t_mul(e, t_iota(e, &(Shape){2, {count, 1}}), t_int(e, extent));
    Tensor *last = t_div(e, t_add(e, scaled, t_int(e, extent - 1)), divisor);
    Dim widest = MIN(extent, (extent - 2 + count) / count + 1);
    Tensor *index = t_add(e, t_div(e, scaled, divisor), t_iota(e, &(Shape){1, {widest}}));
    return (Stretch){t_minimum(e, index, last), t_less_equal(e, index, last)};
}

// [..., windows..., taps...]. Unless it `repeats`, a short window ends in zeros.
static Tensor *adaptive_windows(Eval *e, Tensor *x, Ints sizes, bool repeats)
{
    int first = t_rank(x) - sizes.count;
    for (int i = 0; i < sizes.count && !eval_failed(e); i++) {
        int axis = first + i;
        Dim extent = t_dim(e, x, axis), count = sizes.items[i], size = extent / count;
        if (extent % count) {
            Stretch taps = stretch_windows(e, extent, count);
            Axes after = axes_from(2, t_rank(x) + 1 - axis);
            size = t_dim(e, taps.index, 1);
            x = math_take(e, x, taps.index, axis);
            if (!repeats)
                x = t_where(e, t_unsqueeze(e, taps.is_real, after), x,
                            t_full(e, x->dtype, &(Shape){0}, 0));
            x = t_merge_axes(e, x, axis, axis + 2);
        }
        x = t_windows(e, x, axis, count, size, size, 1);
    }
    return x;
}

// The result, if it has no elements to compute, and otherwise NULL.
static Tensor *adaptive_shape_alone(Eval *e, const Tensor *x, Ints sizes, DType dtype)
{
    int first = eval_axis(e, -sizes.count, t_rank(x));
    Shape shape = *t_shape(x);
    for (int i = 0; i < sizes.count && !eval_failed(e); i++)
        shape.dims[first + i] = sizes.items[i];
    if (e->rules.mode == MODE_SHAPES || !shape_validate(&shape, &e->record.error) || eval_failed(e))
        return t_unknown(e, dtype, &shape);
    if (!shape_is_static(&shape) || shape_count(&shape) == 0)
        return t_full(e, dtype, &shape, 0);
    return shape_count(t_shape(x)) ? NULL : eval_fail(e, "an empty axis cannot be pooled");
}

Tensor *math_adaptive_average_pool(Eval *e, Tensor *x, Ints sizes)
{
    Tensor *alone = adaptive_shape_alone(e, x, sizes, x->dtype);
    if (alone)
        return alone;
    Shape plane = *t_shape(x);
    for (int axis = 0; axis < plane.rank - sizes.count; axis++)
        plane.dims[axis] = 1;
    Axes taps = axes_from(plane.rank, plane.rank + sizes.count);
    Tensor *counted = adaptive_windows(e, t_full(e, DTYPE_I64, &plane, 1), sizes, false);
    return average_of(e, adaptive_windows(e, x, sizes, false), t_sum(e, counted, taps), taps);
}

Maxima math_adaptive_max_pool(Eval *e, Tensor *x, Tensor *positions, Ints sizes)
{
    Tensor *alone = adaptive_shape_alone(e, x, sizes, x->dtype);
    if (alone)
        return (Maxima){alone, adaptive_shape_alone(e, x, sizes, DTYPE_I64)};
    Tensor *windows = adaptive_windows(e, x, sizes, true);
    if (positions)
        positions = position_of_maximum(e, windows, adaptive_windows(e, positions, sizes, true),
                                        sizes.count);
    Axes taps = axes_from(t_rank(x), t_rank(x) + sizes.count);
    return (Maxima){t_squeeze(e, t_max(e, windows, taps), taps), positions};
}
