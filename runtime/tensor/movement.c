// Moving elements about. Their noise moves with them.
#include "runtime/tensor/in_order.h"
#include "runtime/tensor/noise.h"
#include "runtime/tensor/rerun.h"
#include "runtime/tensor/ties.h"

// Whether a tensor of this shape is small enough to have its symbols looked at one by one.
static bool could_be_sizes(const Shape *shape)
{
    return shape_is_static(shape) && shape_count(shape) <= MAX_SHAPE_ELEMENTS;
}

static Tensor *from_sizes(Eval *e, Ints sizes, DType dtype, const Shape *shape)
{
    return t_exact(e, expr_reshape(&e->record, t_ints(e, sizes)->value, shape), dtype);
}

// A part of a shape may hold no symbol, and can then be computed with like any other numbers.
static Tensor *recheck_symbols(Eval *e, Tensor *part)
{
    if (!part->value->array.symbolic || part->value->kind == EXPR_UNKNOWN || t_is_float(part))
        return part;
    return from_sizes(e, t_read_ints(e, part), part->dtype, t_shape(part));
}

Tensor *t_reshape(Eval *e, Tensor *x, const Shape *shape)
{
    return t_with(e, x, expr_reshape(&e->record, x->value, shape),
                  expr_reshape(&e->record, x->noise, shape));
}

Tensor *t_broadcast(Eval *e, Tensor *x, const Shape *shape)
{
    x = rerun_repeated(e, x, shape);
    return t_with(e, x, expr_broadcast(&e->record, x->value, shape), x->noise);
}

Tensor *t_permute(Eval *e, Tensor *x, Ints order)
{
    if (order.count != t_rank(x) || eval_axes(e, order, t_rank(x)) != axes_from(0, t_rank(x)))
        return eval_fail(e, "a permutation of %d axes is given for a tensor of rank %d",
                         order.count, t_rank(x));
    int axes[MAX_RANK] = {0};
    for (int i = 0; i < order.count; i++)
        axes[i] = eval_axis(e, order.items[i], t_rank(x));
    return t_with(e, x, expr_permute(&e->record, x->value, axes),
                  expr_permute(&e->record, x->noise, axes));
}

Tensor *t_transpose(Eval *e, Tensor *x, int64_t a, int64_t b)
{
    int first = eval_axis(e, a, t_rank(x)), second = eval_axis(e, b, t_rank(x));
    return t_with(e, x, expr_transpose(&e->record, x->value, first, second),
                  expr_transpose(&e->record, x->noise, first, second));
}

Tensor *t_slice(Eval *e, Tensor *x, int axis, Dim start, Dim count, int64_t step)
{
    axis = eval_axis(e, axis, t_rank(x));
    Expr *value = expr_slice(&e->record, x->value, axis, start, count, step),
         *noise = expr_slice(&e->record, x->noise, axis, start, count, step);
    return recheck_symbols(e, t_with(e, x, value, noise));
}

Tensor *t_windows(Eval *e, Tensor *x, int axis, Dim count, int64_t stride, Dim size,
                  int64_t dilation)
{
    axis = eval_axis(e, axis, t_rank(x));
    return t_with(e, x, expr_windows(&e->record, x->value, axis, count, stride, size, dilation),
                  expr_windows(&e->record, x->noise, axis, count, stride, size, dilation));
}

Tensor *t_squeeze(Eval *e, Tensor *x, Axes axes)
{
    Shape shape = {0};
    for (int axis = 0; axis < t_rank(x); axis++)
        if (!(axes >> axis & 1))
            shape.dims[shape.rank++] = t_shape(x)->dims[axis];
        else if (dims_conflict(t_shape(x)->dims[axis], 1))
            eval_fail(e, "axis %d cannot be dropped, as its size is not 1", axis);
    return t_reshape(e, x, &shape);
}

Tensor *t_unsqueeze(Eval *e, Tensor *x, Axes axes)
{
    Shape shape = {0};
    for (int axis = 0, kept = 0; (kept < t_rank(x) || axes >> axis & 1) && !eval_failed(e); axis++)
        shape_append(&shape, axes >> axis & 1 ? 1 : t_shape(x)->dims[kept++], &e->record.error);
    return t_reshape(e, x, &shape);
}

// The shape of `x`, with axes [from, to) replaced.
static Shape spliced(Eval *e, const Tensor *x, int from, int to, Ints replacement)
{
    Shape shape = *t_shape(x);
    if (from < 0 || from > to || to > t_rank(x)) {
        eval_fail(e, "a tensor of rank %d has too few axes", t_rank(x));
        return shape;
    }
    shape.rank = from;
    EACH (dim, replacement)
        shape_append(&shape, *dim, &e->record.error);
    for (int axis = to; axis < t_rank(x); axis++)
        shape_append(&shape, t_shape(x)->dims[axis], &e->record.error);
    return shape;
}

Tensor *t_merge_axes(Eval *e, Tensor *x, int from, int to)
{
    Dim merged = record_span(&e->record, t_shape(x), MAX(from, 0), MIN(to, t_rank(x)));
    Shape shape = spliced(e, x, from, to, (Ints){1, &merged});
    return t_reshape(e, x, &shape);
}

Tensor *t_split_axis(Eval *e, Tensor *x, int axis, Dim outer, Dim inner)
{
    axis = eval_axis(e, axis, t_rank(x));
    Shape shape = spliced(e, x, axis, axis + 1, (Ints){2, (Dim[]){outer, inner}});
    return t_reshape(e, x, &shape);
}

// What a tensor made of elements from `parts` is like.
static Tensor blend(Eval *e, Tensor *const *parts, int count, bool *noisy)
{
    Tensor kind = {.dtype = parts[0]->dtype};
    for (int i = 0; i < count; i++) {
        if (parts[i]->dtype != kind.dtype)
            eval_fail(e, "its operands have the dtypes %s and %s", dtype_name(kind.dtype),
                      dtype_name(parts[i]->dtype));
        kind.copy = format_coarser(kind.copy, parts[i]->copy);
        kind.unrounded |= parts[i]->unrounded;
        *noisy |= parts[i]->noise != NULL;
    }
    return kind;
}

static Expr *noise_or_zero(Eval *e, const Tensor *x)
{
    return x->noise ? x->noise : expr_broadcast(&e->record, expr_float(&e->record, 0), t_shape(x));
}

Tensor *t_concat(Eval *e, Tensor *const *parts, int count, int64_t axis)
{
    if (count == 0)
        return eval_fail(e, "there is nothing to join");
    Record *r = &e->record;
    int along = eval_axis(e, axis, t_rank(parts[0]));
    bool noisy = false;
    Tensor kind = blend(e, parts, count, &noisy);
    Expr **values = NEW_ARRAY(&r->arena, Expr *, (size_t)count),
         **noises = NEW_ARRAY(&r->arena, Expr *, (size_t)count);
    for (int i = 0; i < count; i++) {
        values[i] = parts[i]->value;
        noises[i] = noisy ? noise_or_zero(e, parts[i]) : NULL;
    }
    return t_with(e, &kind, expr_concat(r, values, count, along),
                  noisy ? expr_concat(r, noises, count, along) : NULL);
}

// As an exporter's Where(Equal(sizes, -1), 1, sizes) does before an Expand.
static Tensor *where_among_symbols(Eval *e, Tensor *condition, Tensor *a, Tensor *b,
                                   const Shape *shape)
{
    Ints flags = t_read_ints(e, t_broadcast(e, condition, shape)),
         chosen = t_read_ints(e, t_broadcast(e, a, shape)),
         others = t_read_ints(e, t_broadcast(e, b, shape));
    for (int i = 0; i < flags.count && !eval_failed(e); i++)
        if (flags.items[i] == 0)
            chosen.items[i] = others.items[i];
        else if (!dim_is_known(flags.items[i]) && chosen.items[i] != others.items[i])
            chosen.items[i] = DIM_UNKNOWN;
    return from_sizes(e, chosen, a->dtype, shape);
}

// Settles the ties of a condition at which the result jumps. Where the branches meet, as those of a
// leaky ReLU do, the gap between them is no more than noise, and may as well stay that.
static Tensor *decided_at_jumps(Eval *e, Tensor *condition, Tensor *a, Tensor *b,
                                const Shape *shape)
{
    Record *r = &e->record;
    Expr *zero = expr_float(r, 0), *meet = MAP(r, FN_INT_EQUAL, a->value, b->value);
    if (t_is_float(a))
        meet = MAP(r, FN_LESS_EQUAL, MAP(r, FN_ABS, MAP(r, FN_SUB, a->value, b->value)),
                   noise_reach(e, noise_add(e, t_noise(e, a), t_noise(e, b))));
    Tensor *jumps = t_decided(e, t_with(e, condition, expr_broadcast(r, condition->value, shape),
                                        MAP(r, FN_SELECT, meet, zero, condition->noise)));
    Expr *rest = t_is_float(a) ? MAP(r, FN_SELECT, meet, condition->noise, zero)
                               : noise_only_undecided(e, condition->noise);
    return t_plus_noise(e, jumps, rest);
}

Tensor *t_where(Eval *e, Tensor *condition, Tensor *a, Tensor *b)
{
    Record *r = &e->record;
    if (t_is_float(condition))
        return eval_fail(e, "its condition is %s, and must be boolean",
                         dtype_name(condition->dtype));
    if (e->rules.spreads_non_finite &&
        (a->noise || b->noise)) // a test for a NaN is there to stop it
        condition = t_without_noise(e, condition);
    t_unify(e, &a, &b);
    bool noisy = false;
    Tensor kind = blend(e, (Tensor *[]){a, b}, 2, &noisy);
    Expr *value = MAP(r, FN_SELECT, condition->value, a->value, b->value);
    if (value->array.symbolic && !t_is_float(a) && could_be_sizes(&value->shape))
        return where_among_symbols(e, condition, a, b, &value->shape);
    if (condition->noise && t_settles_steps(e, &value->shape)) {
        condition = decided_at_jumps(e, condition, a, b, &value->shape);
        value = MAP(r, FN_SELECT, condition->value, a->value, b->value);
    }
    Expr *noise =
        noisy ? MAP(r, FN_SELECT, condition->value, noise_or_zero(e, a), noise_or_zero(e, b))
              : NULL;
    if (condition->noise && t_is_float(a)) { // at a tie the budget reaches the other branch
        Expr *gap =
            MAP(r, FN_MUL, MAP(r, FN_SUB, a->value, b->value), expr_float(r, 2 / SCORE_LIMIT));
        noise = noise_add(e, noise, noise_through(e, gap, condition->noise));
    } else {
        noise = noise_add(e, noise, t_noise(e, condition));
    }
    return t_with(e, &kind, value, noise);
}

Tensor *t_gather(Eval *e, Tensor *x, Tensor *indices, int axis)
{
    Record *r = &e->record;
    axis = eval_axis(e, axis, t_rank(x));
    x = rerun_repeated(e, x, t_shape(indices));
    Tensor *y =
        t_with(e, x, expr_gather(r, x->value, indices->value, axis),
               noise_add(e, expr_gather(r, x->noise, indices->value, axis), t_noise(e, indices)));
    y->constant = false;
    return recheck_symbols(e, y);
}

// Of several updates to one place any may land last, so the budget reaches the furthest of them.
static Expr *contested_noise(Eval *e, Tensor *indices, Tensor *updates, int axis, Expr *result)
{
    Record *r = &e->record;
    Expr *zero = expr_float(r, 0), *won = expr_gather(r, result, indices->value, axis),
         *lost = updates->value, *gap = NULL;
    if (t_is_float(updates)) {
        Expr *either_is_number =
            MAP(r, FN_OR, MAP(r, FN_EQUAL, won, won), MAP(r, FN_EQUAL, lost, lost));
        Expr *differs = MAP(r, FN_XOR, either_is_number, MAP(r, FN_EQUAL, won, lost));
        gap = MAP(r, FN_MUL, MAP(r, FN_SELECT, differs, MAP(r, FN_SUB, won, lost), zero),
                  expr_float(r, 2 / SCORE_LIMIT));
    } else {
        gap = MAP(r, FN_FROM_INT, MAP(r, FN_INT_SUB, won, lost));
    }
    return expr_scatter(r, expr_broadcast(r, zero, &result->shape), indices->value,
                        MAP(r, FN_MUL, gap, gap), axis, FN_MAX);
}

// The same as a choice. The updates are sorted by their places, so that each place has a run of
// them.
static Tensor *with_chosen_update(Eval *e, Tensor *y, Tensor *indices, Tensor *updates, int axis)
{
    Record *r = &e->record;
    int last = t_rank(y) - 1;
    y = t_transpose(e, y, axis, last);
    updates = t_transpose(e, t_broadcast(e, updates, t_shape(indices)), axis, last);
    Expr *places = expr_transpose(r, indices->value, axis, last), *one = expr_float(r, 1),
         *none = expr_broadcast(r, expr_float(r, 0), t_shape(y));
    Expr *count = expr_scatter(r, none, places, one, last, FN_ADD),
         *end = expr_running_sum(r, count);
    Expr *latest = MAP(r, FN_MAX, MAP(r, FN_SUB, end, one), none);
    Tensor *landed = t_step_between(e, MAP(r, FN_SUB, end, count), latest, latest, NULL);
    if (landed->value != latest) {
        landed->value = expr_gather(r, expr_sort_order(r, places),
                                    MAP(r, FN_TO_INT, landed->value, expr_int(r, DTYPE_I64)), last);
        y = t_where(e, t_exact(e, MAP(r, FN_LESS, one, count), DTYPE_BOOL),
                    t_gather(e, updates, landed, last), y);
    }
    return t_transpose(e, y, axis, last);
}

Tensor *t_scatter(Eval *e, Tensor *x, Tensor *indices, Tensor *updates, int axis, Function combine)
{
    static const Function ON_INTEGERS[] = {[FN_COPY] = FN_COPY,
                                           [FN_ADD] = FN_INT_ADD,
                                           [FN_MUL] = FN_INT_MUL,
                                           [FN_MAX] = FN_INT_MAX,
                                           [FN_MIN] = FN_INT_MIN};
    Record *r = &e->record;
    axis = eval_axis(e, axis, t_rank(x));
    bool noisy = false, accumulates = combine == FN_ADD || combine == FN_MUL;
    Tensor kind = blend(e, (Tensor *[]){x, updates}, 2, &noisy);
    DType keyed = accumulates ? DTYPE_I64 : x->dtype;
    Expr *value = expr_scatter(r, order_key(e, keyed, x->value), indices->value,
                               order_key(e, keyed, updates->value), axis,
                               t_is_float(x) ? combine : ON_INTEGERS[combine]);
    value = order_key(e, keyed, value);
    if (!t_is_float(x) && accumulates)
        value = MAP(r, FN_WRAP_TO, value, expr_int(r, x->dtype));

    Expr *noise = NULL;
    if (accumulates && t_is_float(x) && eval_has_budget(e)) {
        noise = noise_of_scatter(e, x, indices, updates, axis, value, combine == FN_ADD);
        value = in_order_scatter(e, value, x, indices->value, updates->value, axis, combine);
    } else if (noisy) {
        noise = expr_scatter(r, noise_or_zero(e, x), indices->value, noise_or_zero(e, updates),
                             axis, combine == FN_COPY ? FN_COPY : FN_ADD);
    }
    Tensor *y = accumulates ? t_result(e, x->dtype, value, noise) : t_with(e, &kind, value, noise);
    Expr *doubt = expr_reduce(r, FN_ADD, t_noise(e, indices), 1U << axis);
    if (combine == FN_COPY && eval_has_budget(e) && e->rules.thorough) {
        if (!t_settles_steps(e, t_shape(y)))
            doubt = noise_add(e, doubt, contested_noise(e, indices, updates, axis, value));
        else if (e->rules.chooser && shape_count(t_shape(indices)) > 1)
            y = with_chosen_update(e, y, indices, updates, axis);
    }
    return t_plus_noise(e, y, doubt);
}

Tensor *t_index_into(Eval *e, Tensor *position, Tensor *index, Dim extent)
{
    Record *r = &e->record;
    if (!dtype_is_integer(index->dtype))
        return eval_fail(e, "its indices are %s, and must be integers", dtype_name(index->dtype));
    if (extent > 0 && (!e->seen.smallest_lookup || extent < e->seen.smallest_lookup))
        e->seen.smallest_lookup = extent;
    return t_result(e, DTYPE_I64,
                    MAP(r, FN_INDEX_INTO, position->value, index->value, expr_int(r, extent)),
                    noise_add(e, t_noise(e, position), t_noise(e, index)));
}
