// All but the rotation only move elements. That may store each of its products.
#include "runtime/ops/math/heads.h"

#include "runtime/ops/math/math.h"

Tensor *math_split_heads(Eval *e, Tensor *x, Dim heads)
{
    if (t_rank(x) == 4)
        return x;
    if (t_rank(x) != 3)
        return eval_fail(e, "an operand has rank %d, and must have 3 or 4", t_rank(x));
    Dim width = t_dim(e, x, 2);
    if (dim_is_known(heads) && (heads < 1 || (dim_is_known(width) && width % heads)))
        return eval_fail(e, "its features do not make %lld equal heads", (long long)heads);
    return t_transpose(e, t_split_axis(e, x, 2, heads, dim_div(e->record.symbols, width, heads)), 1,
                       2);
}

Tensor *math_join_heads(Eval *e, Tensor *x)
{
    return t_merge_axes(e, t_transpose(e, x, 1, 2), 2, 4);
}

Tensor *math_repeat_heads(Eval *e, Tensor *x, const Tensor *query)
{
    int axis = eval_axis(e, -3, t_rank(x));
    Dim own = t_dim(e, x, axis), wanted = t_dim(e, query, -3);
    if (own == wanted)
        return x;
    if (dim_is_known(own) && dim_is_known(wanted) && (own == 0 || wanted % own))
        return eval_fail(e, "%lld heads cannot be shared among %lld", (long long)own,
                         (long long)wanted);
    return math_repeat_each(e, x, axis, dim_div(e->record.symbols, wanted, own));
}

Tensor *math_append_tokens(Eval *e, Tensor *past, Tensor *x)
{
    return past ? t_concat(e, (Tensor *[]){past, x}, 2, -2) : x;
}

Tensor *math_per_sequence(Eval *e, Tensor *vector, const Tensor *like)
{
    if (!dtype_is_integer(vector->dtype))
        return eval_fail(e, "its lengths are %s, and must be integers", dtype_name(vector->dtype));
    Dim batch = t_dim(e, like, 0);
    if (shape_is_static(t_shape(vector)) && dims_conflict(shape_count(t_shape(vector)), batch))
        return eval_fail(e, "its batch has %lld sequences, and it is given the lengths of %lld",
                         (long long)batch, (long long)shape_count(t_shape(vector)));
    return t_reshape(e, t_cast(e, vector, DTYPE_I64), &(Shape){4, {batch, 1, 1, 1}});
}

// As [batch, 1, tokens, pairs].
static Tensor *per_token(Eval *e, Tensor *table, Tensor *positions, const Tensor *x)
{
    if (positions)
        table = math_take(e, table, positions, 0);
    Shape shape = {3, {t_dim(e, x, 0), t_dim(e, x, 2), t_dim(e, table, -1)}};
    return t_unsqueeze(e, t_broadcast(e, t_treat_as(e, table, x->dtype), &shape), 1U << 1);
}

static Tensor *stored_product(Eval *e, Tensor *a, Tensor *b)
{
    return t_may_round(e, t_mul(e, a, b));
}

Tensor *math_rotate(Eval *e, Tensor *x, Rotation rotation)
{
    Symbols *symbols = e->record.symbols;
    eval_invoke(e, (LoweringCall){LOWERING_ROTATION, &rotation});
    x = rotation.reorder ? rotation.reorder(e, x, false) : x;
    Tensor *cos = per_token(e, rotation.cos, rotation.positions, x),
           *sin = per_token(e, rotation.sin, rotation.positions, x);
    Dim pairs = t_dim(e, cos, -1), turned = dim_mul(symbols, pairs, 2);
    int step = rotation.interleaved ? 2 : 1;
    Tensor *a = t_slice(e, x, -1, 0, pairs, step),
           *b = t_slice(e, x, -1, rotation.interleaved ? 1 : pairs, pairs, step);
    Tensor *halves[] = {t_sub(e, stored_product(e, a, cos), stored_product(e, b, sin)),
                        t_add(e, stored_product(e, a, sin), stored_product(e, b, cos))};
    Tensor *parts[] = {
        t_merge_axes(e, math_stack(e, halves, 2, rotation.interleaved ? 4 : 3), 3, 5),
        t_slice(e, x, -1, turned, dim_sub(symbols, t_dim(e, x, -1), turned), 1)};
    Tensor *y = t_concat(e, parts, turned == t_dim(e, x, -1) ? 1 : 2, -1);
    return rotation.reorder ? rotation.reorder(e, y, true) : y;
}

Tensor *math_consecutive_positions(Eval *e, Tensor *starts, const Tensor *x)
{
    Tensor *column =
        t_reshape(e, t_cast(e, starts, DTYPE_I64), &(Shape){2, {t_count(e, starts, ~0U), 1}});
    return t_add(e, column, t_iota(e, &(Shape){1, {t_dim(e, x, 2)}}));
}
