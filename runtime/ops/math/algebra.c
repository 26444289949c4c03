// Distances between rows, and products in groups.
#include "runtime/ops/math/algebra.h"

#include "runtime/ops/math/creation.h"
#include "runtime/ops/math/math.h"
#include "runtime/ops/math/reductions.h"
#include "runtime/tensor/noise.h"

static Axes axis_at(Eval *e, int64_t axis, int rank)
{
    return 1U << eval_axis(e, axis, rank);
}

static Tensor *distances_of_block(Eval *e, Tensor *a, Tensor *b, double order)
{
    Tensor *gaps = t_sub(e, t_unsqueeze(e, a, axis_at(e, -2, t_rank(a) + 1)),
                         t_unsqueeze(e, b, axis_at(e, -3, t_rank(b) + 1)));
    Axes features = axis_at(e, -1, t_rank(gaps));
    return t_squeeze(e, math_vector_norm(e, gaps, features, order), features);
}

Tensor *math_distances(Eval *e, Tensor *a, Tensor *b, double order)
{
    if (dims_conflict(t_dim(e, a, -1), t_dim(e, b, -1)))
        return eval_fail(e, "its operands' rows have different lengths");
    Dim rows = t_dim(e, a, -2), block = math_block_rows(e, rows, t_count(e, b, ~0U));
    if (block == rows || t_count(e, a, ~0U) == 0)
        return distances_of_block(e, a, b, order);

    VEC(Tensor *) blocks = {0};
    for (Dim first = 0; first < rows && !eval_failed(e); first += block) {
        Tensor *some = t_slice(e, a, -2, first, MIN(block, rows - first), 1);
        PUSH(&e->record.arena, blocks, t_settle(e, distances_of_block(e, some, b, order)));
    }
    return t_concat(e, blocks.items, (int)blocks.count, -2);
}

static Tensor *squared_lengths(Eval *e, Tensor *x)
{
    return t_may_round(e, math_sum_of_squares(e, x, axis_at(e, -1, t_rank(x)), true));
}

// The squared lengths ride along as two more columns, so that one product makes the whole sum.
Tensor *math_distances_by_product(Eval *e, Tensor *a, Tensor *b)
{
    Tensor *of_a = squared_lengths(e, a), *of_b = squared_lengths(e, b);
    Tensor *left[] = {t_mul(e, a, t_scalar(e, -2)), of_a, t_full(e, a->dtype, t_shape(of_a), 1)};
    Tensor *right[] = {b, t_full(e, b->dtype, t_shape(of_b), 1), of_b};
    Tensor *squares = math_matmul(e, t_concat(e, left, COUNT_OF(left), -1),
                                  t_transpose(e, t_concat(e, right, COUNT_OF(right), -1), -1, -2));
    return t_apply(e, FN_SQRT, math_relu(e, t_may_round(e, squares)));
}

Tensor *math_distances_within(Eval *e, Tensor *x, double order)
{
    Symbols *symbols = e->record.symbols;
    if (t_rank(x) != 2)
        return eval_fail(e, "its operand has rank %d, and must be a matrix", t_rank(x));
    Dim rows = t_dim(e, x, 0);
    Shape shape = {1, {dim_div(symbols, dim_mul(symbols, rows, dim_sub(symbols, rows, 1)), 2)}};
    if (e->rules.mode == MODE_SHAPES)
        return t_unknown(e, x->dtype, &shape);

    Cell *next = NULL;
    Tensor *above_diagonal = t_on_host(e, DTYPE_I64, &shape, &next);
    for (Dim i = 0; next && i < rows; i++)
        for (Dim j = i + 1; j < rows; j++)
            *next++ = int_cell(i * rows + j);
    return t_gather(e, t_merge_axes(e, math_distances(e, x, x, order), 0, 2), above_diagonal, 0);
}

static Tensor *length_at_least(Eval *e, Tensor *x, Axes axes, double epsilon)
{
    return t_maximum(e, t_may_round(e, math_vector_norm(e, x, axes, 2)),
                     t_cast(e, t_scalar(e, epsilon), x->dtype));
}

Tensor *math_cosine_similarity(Eval *e, Tensor *a, Tensor *b, int64_t axis, double epsilon)
{
    Shape shape = record_broadcast(&e->record, t_shape(a), t_shape(b));
    Axes axes = axis_at(e, axis, MAX(shape.rank, 1)) & axes_from(0, shape.rank);
    Tensor *sides[] = {t_broadcast(e, a, &shape), t_broadcast(e, b, &shape)};
    // A length's error is in every term, so it scales their sum, and is kept out of the terms.
    Tensor *errors[2];
    for (int i = 0; i < 2; i++) {
        Tensor *length = length_at_least(e, sides[i], axes, epsilon),
               *exact = t_without_noise(e, length);
        sides[i] = t_may_round(e, t_div(e, sides[i], exact));
        errors[i] = t_div(e, exact, length);
    }
    Tensor *cosine = t_sum(e, t_may_round(e, t_mul(e, sides[0], sides[1])), axes);
    return t_squeeze(e, t_mul(e, cosine, t_mul(e, errors[0], errors[1])), axes);
}

static Tensor *group_of(Eval *e, Tensor *x, int group, int axis, Dim start, Dim end)
{
    return t_rank(x) == 3 ? math_select(e, x, 0, group)
                          : t_slice(e, x, axis, start, end - start, 1);
}

// Kernels leave what follows the last group as they found it, so whatever an engine gave there is
// right. If that is not known, what is computed from it cannot be judged.
static Tensor *unwritten(Eval *e, DType dtype, const Shape *whole, int along, Dim start)
{
    const View *given = e->engines_result;
    bool is_known = given && dtype_is_float(given->dtype) && shapes_equal(&given->shape, whole);
    Tensor *all = is_known ? t_data(e, given) : math_undefined(e, dtype, whole);
    return t_slice(e, t_treat_as(e, all, dtype), along, start, whole->dims[along] - start, 1);
}

// Those of one group's `count` rows or columns, which are from `start` on if the groups cut that
// axis.
static Tensor *scales_of_group(Eval *e, Tensor *scales, bool is_cut, int group, Dim start,
                               Dim count)
{
    return t_slice(e, math_flatten(e, scales), 0, is_cut ? start : group * count, count, 1);
}

static Tensor *product_of_group(Eval *e, Grouped g, int group, Dim start, Dim end)
{
    bool cuts_inner = t_rank(g.a) == t_rank(g.b);
    Tensor *y = math_matmul(e, group_of(e, g.a, group, cuts_inner, start, end),
                            group_of(e, g.b, group, !cuts_inner, start, end));
    if (!g.by_row)
        return y;
    Tensor *by_row =
        scales_of_group(e, g.by_row, t_rank(g.a) < t_rank(g.b), group, start, t_dim(e, y, 0));
    Tensor *by_column =
        scales_of_group(e, g.by_column, t_rank(g.b) < t_rank(g.a), group, start, t_dim(e, y, 1));
    return t_mul(e, t_mul(e, y, t_unsqueeze(e, by_row, 1U << 1)), by_column);
}

static Tensor *product_of_stacks(Eval *e, Grouped g)
{
    Tensor *y = math_matmul(e, g.a, g.b);
    if (!g.by_row)
        return y;
    return t_mul(e, t_mul(e, y, t_unsqueeze(e, g.by_row, 1U << 2)),
                 t_unsqueeze(e, g.by_column, 1U << 1));
}

Tensor *math_grouped_matmul(Eval *e, Grouped g)
{
    Tensor *a = g.a, *b = g.b;
    if (!g.ends)
        return product_of_stacks(e, g);
    if (t_rank(a) < 2 || t_rank(b) < 2 || t_rank(a) + t_rank(b) > 5 || t_rank(g.ends) != 1)
        return eval_fail(e,
                         "it takes a list of offsets, a matrix, and a matrix or a stack of them");
    bool cuts_inner = t_rank(a) == t_rank(b);
    Dim groups = t_dim(e, g.ends, 0), rows = t_dim(e, a, -2), columns = t_dim(e, b, -1);
    if (!cuts_inner && dims_conflict(groups, t_dim(e, t_rank(a) == 3 ? a : b, 0)))
        return eval_fail(e, "it must have one offset for each matrix");
    Shape shape = cuts_inner ? (Shape){3, {groups, rows, columns}} : (Shape){2, {rows, columns}};
    if (e->rules.mode == MODE_SHAPES)
        return t_unknown(e, a->dtype, &shape);

    Ints cuts = t_read_ints(e, g.ends);
    Tensor **parts = NEW_ARRAY(&e->record.arena, Tensor *, (size_t)cuts.count + 1);
    int count = 0, along = t_rank(a) == 3;
    Dim start = 0;
    for (; count < cuts.count && !eval_failed(e); start = cuts.items[count++]) {
        if (cuts.items[count] < start)
            return eval_fail(e, "its offsets must not fall");
        parts[count] = product_of_group(e, g, count, start, cuts.items[count]);
    }
    if (!cuts_inner && start < shape.dims[along])
        parts[count++] = unwritten(e, a->dtype, &shape, along, start);
    return t_reshape(e, t_concat(e, parts, count, along), &shape);
}
