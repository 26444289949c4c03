// Slices follow Python, also where an extent is symbolic. Every lookup ends in t_gather.
#include "runtime/ops/math/math.h"

Tensor *math_reshape(Eval *e, Tensor *x, Shape shape)
{
    int open = -1;
    for (int axis = 0; axis < shape.rank && open < 0; axis++)
        open = shape.dims[axis] == -1 ? axis : -1;
    if (open >= 0) {
        shape.dims[open] = 1;
        Dim others = record_span(&e->record, &shape, 0, shape.rank);
        if (others == 0)
            return eval_fail(e, "a size of -1 beside a size of 0 could be anything");
        shape.dims[open] = dim_div(e->record.symbols, t_count(e, x, ~0U), others);
    }
    return t_reshape(e, x, &shape);
}

// Of a symbolic extent this takes it that an index is inside, unless it is one of the huge numbers
// that stand for "the end".
static Dim clamp_index(Symbols *symbols, Dim index, Dim extent, Dim lowest, Dim highest)
{
    if (!dim_is_known(index)) {
        int sign = dim_likely_sign(symbols, index);
        return sign > 0 ? index : sign < 0 ? dim_add(symbols, index, extent) : DIM_UNKNOWN;
    }
    if (index >= INT32_MAX && !dim_is_known(extent))
        return highest;
    if (index <= -INT32_MAX && !dim_is_known(extent))
        return lowest;
    index = index < 0 ? dim_add(symbols, index, extent) : index;
    return dim_is_known(extent) ? MAX(lowest, MIN(index, highest)) : index;
}

// Whether a slice's length would come from a number that a short axis may not reach, as in x[:512]
// or x[-512:]. Only slices of one element are taken to fit.
static bool may_be_cut_short(Dim start, Dim end, int64_t step)
{
    Dim from_front = step > 0 ? end : start, from_back = step > 0 ? start : end;
    int64_t shift = step < 0;
    return (from_front > 1 - shift && from_front < INT32_MAX) ||
           (from_back < -1 - shift && from_back > -INT32_MAX);
}

Tensor *math_slice(Eval *e, Tensor *x, int64_t axis, Dim start, Dim end, int64_t step)
{
    Symbols *symbols = e->record.symbols;
    int along = eval_axis(e, axis, t_rank(x));
    if (step == 0 || !dim_is_known(step))
        return eval_fail(e, "the step of a slice is 0 or not known");
    step = MAX(-MAX_ELEMENTS, MIN(step, MAX_ELEMENTS));
    Dim extent = t_dim(e, x, along), highest = step > 0 ? extent : dim_sub(symbols, extent, 1);
    bool is_open = !dim_is_known(extent) && may_be_cut_short(start, end, step);
    start = clamp_index(symbols, start, extent, 0, highest);
    end = clamp_index(symbols, end, extent, step > 0 ? 0 : -1, highest);
    Dim span = step > 0 ? dim_sub(symbols, end, start) : dim_sub(symbols, start, end);
    Dim count = is_open ? DIM_UNKNOWN : dim_ceil_div(symbols, span, step > 0 ? step : -step);
    return t_slice(e, x, along, start,
                   (dim_is_known(count) && count < 0) || extent == 0 ? 0 : count, step);
}

Tensor *math_select(Eval *e, Tensor *x, int64_t axis, Dim index)
{
    int along = x ? eval_axis(e, axis, t_rank(x)) : 0;
    return x ? t_squeeze(e, t_slice(e, x, along, index, 1, 1), 1U << along) : NULL;
}

Tensor **math_split(Eval *e, Tensor *x, int64_t axis, Ints sizes)
{
    int along = eval_axis(e, axis, t_rank(x));
    Tensor **pieces = NEW_ARRAY(&e->record.arena, Tensor *, (size_t)sizes.count);
    Dim start = 0;
    for (int i = 0; i < sizes.count; i++) {
        pieces[i] = t_slice(e, x, along, start, sizes.items[i], 1);
        start = dim_add(e->record.symbols, start, sizes.items[i]);
    }
    if (dims_conflict(start, t_dim(e, x, along)))
        eval_fail(e, "its pieces add up to %lld, and the axis has %lld", (long long)start,
                  (long long)t_dim(e, x, along));
    return pieces;
}

Ints math_equal_pieces(Eval *e, Dim extent, Dim size, int count)
{
    Ints sizes = {count, NEW_ARRAY(&e->record.arena, Dim, (size_t)count)};
    for (int i = 0; i < count; i++) {
        sizes.items[i] = i + 1 < count ? size : extent;
        extent = dim_sub(e->record.symbols, extent, size);
    }
    return sizes;
}

Tensor *math_pad(Eval *e, Tensor *x, int axis, Dim before, Dim after, double value)
{
    if (before == 0 && after == 0)
        return x;
    axis = eval_axis(e, axis, t_rank(x));
    Shape leading = *t_shape(x), trailing = leading;
    leading.dims[axis] = before;
    trailing.dims[axis] = after;
    Tensor *parts[] = {t_full(e, x->dtype, &leading, value), x,
                       t_full(e, x->dtype, &trailing, value)};
    return t_concat(e, parts, COUNT_OF(parts), axis);
}

Tensor *math_position(Eval *e, const Tensor *x, Tensor *const *indices, int count)
{
    Tensor *position = t_int(e, 0);
    for (int axis = 0; axis < count; axis++)
        position = t_index_into(e, position, indices[axis], t_dim(e, x, axis));
    return position;
}

Tensor *math_spread_along(Eval *e, Tensor *positions, const Tensor *x, int axis)
{
    Shape shape = *t_shape(x);
    shape.dims[axis] = t_count(e, positions, ~0U);
    Tensor *flat = t_merge_axes(e, positions, 0, t_rank(positions));
    return t_broadcast(e, t_unsqueeze(e, flat, axes_from(0, t_rank(x)) & ~(1U << axis)), &shape);
}

Shape math_replace_axis(Eval *e, const Shape *shape, int axis, const Shape *replacement)
{
    Shape result = {0};
    for (int i = 0; i < shape->rank; i++)
        for (int j = 0; j < (i == axis ? replacement->rank : 1); j++)
            shape_append(&result, i == axis ? replacement->dims[j] : shape->dims[i],
                         &e->record.error);
    return result;
}

Tensor *math_take_positions(Eval *e, Tensor *x, Tensor *positions, int axis)
{
    Shape shape = math_replace_axis(e, t_shape(x), axis, t_shape(positions));
    return t_reshape(e, t_gather(e, x, math_spread_along(e, positions, x, axis), axis), &shape);
}

Tensor *math_take(Eval *e, Tensor *x, Tensor *indices, int64_t axis)
{
    int along = eval_axis(e, axis, t_rank(x));
    return math_take_positions(e, x, t_index_into(e, t_int(e, 0), indices, t_dim(e, x, along)),
                               along);
}

Tensor *math_take_at(Eval *e, Tensor *x, int axes, Tensor *positions)
{
    return math_take_positions(e, t_merge_axes(e, x, 0, axes), positions, 0);
}

Tensor *math_gather_elements(Eval *e, Tensor *x, Tensor *indices, int64_t axis)
{
    int along = eval_axis(e, axis, t_rank(x));
    if (t_rank(indices) != t_rank(x))
        return eval_fail(e, "its indices have rank %d, and its data has rank %d", t_rank(indices),
                         t_rank(x));
    for (int other = 0; other < t_rank(x); other++)
        if (other != along)
            x = t_slice(e, x, other, 0, t_dim(e, indices, other), 1);
    return t_gather(e, x, t_index_into(e, t_int(e, 0), indices, t_dim(e, x, along)), along);
}
