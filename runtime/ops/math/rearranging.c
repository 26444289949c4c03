// These are views wherever they can be, and none adds noise.
#include "runtime/ops/math/rearranging.h"

#include "runtime/ops/math/creation.h"
#include "runtime/ops/math/indexing.h"

Tensor *math_move_axes(Eval *e, Tensor *x, Ints sources, Ints destinations)
{
    int rank = t_rank(x);
    Axes moved = eval_axes(e, sources, rank), taken = eval_axes(e, destinations, rank);
    if (eval_failed(e) || sources.count != destinations.count)
        return eval_fail(e, "its sources and destinations differ in number");
    Dim order[MAX_RANK] = {0};
    for (int i = 0; i < sources.count; i++)
        order[eval_axis(e, destinations.items[i], rank)] = sources.items[i];
    for (int axis = 0, place = 0; axis < rank; axis++) {
        while (taken >> place & 1)
            place++;
        if (!(moved >> axis & 1))
            order[place++] = axis;
    }
    return t_permute(e, x, (Ints){rank, order});
}

Tensor *math_move_axis(Eval *e, Tensor *x, int64_t source, int64_t destination)
{
    return math_move_axes(e, x, (Ints){1, &source}, (Ints){1, &destination});
}

Tensor *math_reverse_axes(Eval *e, Tensor *x)
{
    Dim reversed[MAX_RANK];
    for (int axis = 0; axis < t_rank(x); axis++)
        reversed[axis] = t_rank(x) - 1 - axis;
    return t_permute(e, x, (Ints){t_rank(x), reversed});
}

Tensor *math_with_rank(Eval *e, Tensor *x, int rank)
{
    if (rank > MAX_RANK)
        return eval_unsupported(e, "a tensor has more than %d dimensions, which is the limit",
                                MAX_RANK);
    return rank < t_rank(x) ? t_squeeze(e, x, axes_from(0, t_rank(x) - rank))
                            : t_unsqueeze(e, x, axes_from(0, rank - t_rank(x)));
}

Tensor *math_flatten(Eval *e, Tensor *x)
{
    return t_merge_axes(e, x, 0, t_rank(x));
}

Tensor *math_stack(Eval *e, Tensor *const *parts, int count, int64_t axis)
{
    Tensor **layers = NEW_ARRAY(&e->record.arena, Tensor *, (size_t)count);
    for (int i = 0; i < count; i++)
        layers[i] = t_unsqueeze(e, parts[i], 1U << eval_axis(e, axis, t_rank(parts[i]) + 1));
    return t_concat(e, layers, count, axis);
}

// Copies along a new axis at `place`, which is just before or just after `axis` and merges with it.
static Tensor *repeat_along(Eval *e, Tensor *x, int axis, int place, Dim repeats)
{
    if (repeats == 1 || eval_failed(e))
        return x;
    x = t_unsqueeze(e, x, 1U << place);
    Shape shape = *t_shape(x);
    if (!eval_failed(e))
        shape.dims[place] = repeats;
    return t_merge_axes(e, t_broadcast(e, x, &shape), axis, axis + 2);
}

Tensor *math_tile(Eval *e, Tensor *x, Ints repeats)
{
    if (repeats.count != t_rank(x))
        return eval_fail(e, "it has %d repeats for a tensor of rank %d", repeats.count, t_rank(x));
    for (int axis = 0; axis < repeats.count; axis++)
        x = repeat_along(e, x, axis, axis, repeats.items[axis]);
    return x;
}

Tensor *math_repeat_each(Eval *e, Tensor *x, int axis, Dim repeats)
{
    axis = eval_axis(e, axis, t_rank(x));
    return repeat_along(e, x, axis, axis + 1, repeats);
}

Tensor *math_flip(Eval *e, Tensor *x, Axes axes)
{
    for (int axis = 0; axis < t_rank(x); axis++) {
        Dim extent = t_dim(e, x, axis);
        if (axes >> axis & 1)
            x = t_slice(e, x, axis, dim_sub(e->record.symbols, extent, 1), extent, -1);
    }
    return x;
}

Tensor *math_roll(Eval *e, Tensor *x, int64_t axis, Dim shift)
{
    int along = eval_axis(e, axis, t_rank(x));
    Dim extent = t_dim(e, x, along);
    if (!dim_is_known(extent) || !dim_is_known(shift) || extent == 0)
        return extent == 0 ? x : t_unknown(e, x->dtype, t_shape(x));
    Dim tail = (shift % extent + extent) % extent;
    Tensor *parts[] = {t_slice(e, x, along, extent - tail, tail, 1),
                       t_slice(e, x, along, 0, extent - tail, 1)};
    return t_concat(e, parts, COUNT_OF(parts), along);
}

Tensor *math_diagonal(Eval *e, Tensor *x, Dim offset, int64_t row_axis, int64_t column_axis)
{
    Symbols *s = e->record.symbols;
    x = math_move_axes(e, x, (Ints){2, (Dim[]){row_axis, column_axis}}, (Ints){2, (Dim[]){-2, -1}});
    Dim top = dim_max(s, dim_mul(s, -1, offset), 0), left = dim_max(s, offset, 0);
    Dim rows = t_dim(e, x, -2), columns = t_dim(e, x, -1);
    Dim length = dim_min(s, dim_sub(s, rows, top), dim_sub(s, columns, left));
    Tensor *flat = t_merge_axes(e, x, t_rank(x) - 2, t_rank(x));
    if (dim_is_known(length) && length <= 0)
        return t_slice(e, flat, -1, 0, 0, 1);
    return t_slice(e, flat, -1, dim_add(s, dim_mul(s, top, columns), left), length,
                   dim_add(s, columns, 1));
}

Tensor *math_embed_diagonal(Eval *e, Tensor *x, Dim offset, int64_t row_axis, int64_t column_axis)
{
    Symbols *s = e->record.symbols;
    Tensor *padded =
        math_pad(e, x, -1, dim_max(s, offset, 0), dim_max(s, dim_mul(s, -1, offset), 0), 0);
    Dim side = t_dim(e, padded, -1);
    Tensor *is_on_it = t_equal(e, math_diagonal_offsets(e, side, side), t_int(e, offset));
    Tensor *squares = t_where(e, is_on_it, t_split_axis(e, padded, -1, 1, side),
                              t_full(e, x->dtype, &(Shape){0}, 0));
    return math_move_axes(e, squares, (Ints){2, (Dim[]){-2, -1}},
                          (Ints){2, (Dim[]){row_axis, column_axis}});
}

Tensor *math_triangle(Eval *e, Tensor *x, Dim offset, bool keeps_upper)
{
    Tensor *offsets = math_diagonal_offsets(e, t_dim(e, x, -2), t_dim(e, x, -1)),
           *edge = t_int(e, offset);
    Tensor *kept = keeps_upper ? t_less_equal(e, edge, offsets) : t_less_equal(e, offsets, edge);
    return t_where(e, kept, x, t_full(e, x->dtype, &(Shape){0}, 0));
}

Tensor *math_shuffle_blocks(Eval *e, Tensor *x, Dim block, BlockOrder order, bool to_space)
{
    Symbols *s = e->record.symbols;
    if (t_rank(x) < 3 || block < 1)
        return eval_fail(e, "it needs channels, a height, a width and a positive block size");
    Shape shape = *t_shape(x);
    Dim count = record_span(&e->record, &shape, 0, shape.rank - 3), channels = t_dim(e, x, -3),
        height = t_dim(e, x, -2), width = t_dim(e, x, -1), *out = shape.dims + shape.rank - 3;
    out[0] = (to_space ? dim_div : dim_mul)(s, channels, dim_mul(s, block, block));
    out[1] = (to_space ? dim_mul : dim_div)(s, height, block);
    out[2] = (to_space ? dim_mul : dim_div)(s, width, block);
    // A pixel's place in its square is two axes. They lie beside the channels, or else one after
    // the height and one after the width.
    bool leads = order == BLOCK_OUTERMOST;
    Ints in_depth = {2, leads ? (Dim[]){1, 2} : (Dim[]){2, 3}}, in_space = {2, (Dim[]){3, 5}};
    Shape split = !to_space ? (Shape){6, {count, channels, out[1], block, out[2], block}}
                  : leads   ? (Shape){6, {count, block, block, out[0], height, width}}
                            : (Shape){6, {count, out[0], block, block, height, width}};
    x = math_move_axes(e, t_reshape(e, x, &split), to_space ? in_depth : in_space,
                       to_space ? in_space : in_depth);
    return t_reshape(e, x, &shape);
}

Tensor *math_strided(Eval *e, Tensor *x, Ints sizes, Ints strides, Dim offset)
{
    if (sizes.count != strides.count)
        return eval_fail(e, "it has %d sizes and %d strides", sizes.count, strides.count);
    Tensor *positions = t_int(e, offset);
    for (int axis = 0; axis < sizes.count && !eval_failed(e); axis++)
        positions = t_add(e, positions,
                          t_mul(e, math_places(e, sizes.count, axis, sizes.items[axis]),
                                t_int(e, strides.items[axis])));
    return math_take_at(e, x, t_rank(x), positions);
}
