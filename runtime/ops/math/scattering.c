// Scatters that do more than combine: they average, or leave out what was there.
#include "runtime/ops/math/scattering.h"

#include "runtime/ops/math/indexing.h"
#include "runtime/tensor/noise.h"

// What a merge can start from without changing its result. For an extreme, any update serves.
static Tensor *neutral_start(Eval *e, Tensor *x, Tensor *indices, Tensor *updates, int axis,
                             Function combine)
{
    if (combine == FN_ADD || combine == FN_MUL)
        return t_full(e, x->dtype, &(Shape){0}, combine == FN_MUL);
    return t_without_noise(e, t_scatter(e, x, indices, updates, axis, FN_COPY));
}

// A GPU counts in the dtype too, and such a count stops growing at 2^bits. The sum may have stalled
// as well, so there the mean lies anywhere up to the true sum over that count.
static Tensor *over_stalled_counts(Eval *e, Tensor *sums, Tensor *counts)
{
    Record *r = &e->record;
    Tensor *stop = t_scalar(e, ldexp(1, rules_storage(&e->rules, sums->dtype).bits));
    Tensor *mean = t_div(e, sums, t_minimum(e, counts, stop));
    if (e->rules.narrow_counts) // that stall is being reproduced
        return mean;
    Expr *lost = MAP(r, FN_SELECT, MAP(r, FN_LESS, stop->value, counts->value), mean->value,
                     expr_float(r, 0));
    return t_plus_noise(e, mean, noise_of_stalling(e, lost));
}

static Tensor *average(Eval *e, Tensor *sums, Tensor *counts)
{
    if (t_is_float(sums)) {
        bool may_stall =
            eval_has_budget(e) && (eval_has_term(e, TERM_LONG_TOTAL) || e->rules.narrow_counts);
        return (may_stall ? over_stalled_counts : t_div)(e, t_may_round(e, sums),
                                                         t_cast(e, counts, sums->dtype));
    }
    Tensor *wide = t_cast(e, sums, DTYPE_I64), *quotient = t_div(e, wide, counts);
    Tensor *rounded_up = t_less(e, wide, t_mul(e, quotient, counts));
    return t_cast(e, t_sub(e, quotient, t_cast(e, rounded_up, DTYPE_I64)), sums->dtype);
}

static Tensor *merge(Eval *e, Tensor *x, Tensor *indices, Tensor *updates, int axis,
                     Merging merging)
{
    if (!merging.averages && !merging.leaves_out_x)
        return t_scatter(e, x, indices, updates, axis, merging.combine);
    Tensor *one = t_full(e, DTYPE_I64, &(Shape){0}, 1);
    Tensor *counts = t_scatter(e, t_full(e, DTYPE_I64, t_shape(x), !merging.leaves_out_x), indices,
                               one, axis, FN_ADD);
    if (merging.leaves_out_x)
        x = t_where(e, t_less(e, counts, one), x,
                    neutral_start(e, x, indices, updates, axis, merging.combine));
    Tensor *y = t_scatter(e, x, indices, updates, axis, merging.combine);
    return merging.averages ? average(e, y, t_maximum(e, counts, one)) : y;
}

Tensor *math_put_at(Eval *e, Tensor *x, int axes, Tensor *positions, Tensor *updates,
                    Merging merging)
{
    Tensor *rows = t_merge_axes(e, x, 0, axes), *indices = math_spread_along(e, positions, rows, 0);
    Shape shape = math_replace_axis(e, t_shape(rows), 0, t_shape(positions));
    updates = t_reshape(e, t_broadcast(e, updates, &shape), t_shape(indices));
    return t_reshape(e, merge(e, rows, indices, updates, 0, merging), t_shape(x));
}

// Only the corner of `x` that the indices cover is written.
static Tensor *merge_into_corner(Eval *e, Tensor *x, Tensor *indices, Tensor *updates, int axis,
                                 Merging merging)
{
    for (int other = 0; other < t_rank(x) && !eval_failed(e); other++) {
        Dim covered = t_dim(e, indices, other), extent = t_dim(e, x, other);
        if (other == axis || !dims_conflict(covered, extent))
            continue;
        Tensor *corner = t_slice(e, x, other, 0, covered, 1);
        Tensor *parts[] = {merge_into_corner(e, corner, indices, updates, axis, merging),
                           t_slice(e, x, other, covered, extent - covered, 1)};
        return t_concat(e, parts, COUNT_OF(parts), other);
    }
    return merge(e, x, indices, updates, axis, merging);
}

Tensor *math_scatter_elements(Eval *e, Tensor *x, Tensor *indices, Tensor *updates, int64_t axis,
                              Merging merging)
{
    int along = eval_axis(e, axis, t_rank(x));
    if (t_rank(indices) != t_rank(x))
        return eval_fail(e, "its indices have rank %d, and its data has rank %d", t_rank(indices),
                         t_rank(x));
    return merge_into_corner(e, x, t_index_into(e, t_int(e, 0), indices, t_dim(e, x, along)),
                             t_broadcast(e, updates, t_shape(indices)), along, merging);
}

Tensor *math_bags(Eval *e, Tensor *rows, Tensor *bags, Dim count, Merging merging)
{
    Shape shape = {2, {dim_add(e->record.symbols, count, 1), t_dim(e, rows, 1)}};
    merging.leaves_out_x = true;
    Tensor *all = merge(e, t_full(e, rows->dtype, &shape, 0), math_spread_along(e, bags, rows, 0),
                        rows, 0, merging);
    return t_slice(e, all, 0, 0, count, 1);
}
