// Ranking elements, in one of the orders that a correct kernel may give. contest.c has the others.
#include "runtime/ops/math/ordering.h"

#include "runtime/ops/math/contest.h"
#include "runtime/ops/math/rearranging.h"
#include "runtime/ops/math/reductions.h"
#include "runtime/tensor/noise.h"

#include <float.h>

// Rounding keeps order, so rounded copies can change places only if they round to one number. The
// least noise makes just those ties.
Tensor *math_as_compared(Eval *e, Tensor *x)
{
    Record *r = &e->record;
    if (!eval_has_budget(e) || x->noise || !x->copy.bits ||
        x->copy.bits != format_of(x->copy.range).bits)
        return x;
    return t_result(e, x->dtype, MAP(r, FN_ROUND_TO, x->value, expr_int(r, x->copy.range)),
                    expr_float(r, DBL_MIN));
}

static Tensor *backwards(Eval *e, Tensor *rows)
{
    return math_flip(e, rows, 1U << eval_axis(e, -1, t_rank(rows)));
}

static Expr *counted_from_end(Eval *e, Expr *places, Dim count)
{
    Record *r = &e->record;
    return MAP(r, FN_INT_SUB, expr_int(r, dim_sub(r->symbols, count, 1)), places);
}

static Shape reduced_shape(const Tensor *x, Axes axes)
{
    Shape shape = *t_shape(x);
    for (int axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] = axes >> axis & 1 ? 1 : shape.dims[axis];
    return shape;
}

Tensor *math_place_of_extreme(Eval *e, Tensor *x, ArgExtreme spec)
{
    Record *r = &e->record;
    Shape shape = reduced_shape(x, spec.axes);
    Dim count = t_count(e, x, spec.axes);
    if (count == 0 && t_count(e, x, ~spec.axes) != 0)
        return eval_fail(e, "there are no elements to choose from");
    x = math_as_compared(e, spec.least ? math_opposite(e, x) : x);
    Tensor *rows =
        t_with(e, x, expr_rows(r, x->value, spec.axes), expr_rows(r, x->noise, spec.axes));
    Axes last = 1U << eval_axis(e, -1, t_rank(rows));
    Contest contest = {spec.last_of_equals ? backwards(e, rows) : rows, .descending = true,
                       .axis = -1};
    Tensor *place = t_unsqueeze(e, t_arg_max(e, contest.keys, last), last);
    if (spec.last_of_equals) {
        place->value = counted_from_end(e, place->value, count);
        contest.labels = counted_from_end(e, expr_iota(r, &(Shape){1, {count}}), count);
        contest.labels = expr_broadcast(r, contest.labels, t_shape(rows));
    }
    place = math_contest(e, place, contest);
    return t_reshape(e, place, &shape);
}

Tensor *math_hardmax(Eval *e, Tensor *x, Axes axes)
{
    Record *r = &e->record;
    if (t_count(e, x, axes) == 0)
        return x;
    Shape row = reduced_shape(x, ~axes);
    Tensor *place = math_place_of_extreme(e, x, (ArgExtreme){.axes = axes});
    Expr *chosen = MAP(r, FN_INT_EQUAL, expr_iota(r, &row), place->value);
    return t_where(e, t_result(e, DTYPE_BOOL, chosen, place->noise),
                   t_full(e, x->dtype, &(Shape){0}, 1), t_full(e, x->dtype, &(Shape){0}, 0));
}

// The rest of this file works along the last axis.

static int last_axis(const Expr *x)
{
    return MAX(x->shape.rank - 1, 0);
}

static Expr *in_order(Record *r, Expr *x, Expr *places)
{
    return expr_gather(r, x, places, last_axis(x));
}

// A value is no less sure for a tie: whichever element has its rank lies between the lower bound of
// that rank and the upper one.
static Expr *noise_of_ranked(Eval *e, const Tensor *x, Expr *sorted)
{
    Record *r = &e->record;
    Expr *reach = noise_reach(e, t_noise(e, x)), *low = MAP(r, FN_SUB, x->value, reach),
         *high = MAP(r, FN_ADD, x->value, reach);
    reach = MAP(r, FN_MAX, MAP(r, FN_SUB, sorted, in_order(r, low, expr_sort_order(r, low))),
                MAP(r, FN_SUB, in_order(r, high, expr_sort_order(r, high)), sorted));
    return MAP(r, FN_SCALE_NOISE, reach, expr_float(r, 1 / (SCORE_LIMIT * SCORE_LIMIT)));
}

// A stable descending order is this backwards, with the last of equals first.
static Expr *ascending_order(Eval *e, Tensor *x, bool last_of_equals_first)
{
    Expr *keys = order_key(e, x->dtype, (last_of_equals_first ? backwards(e, x) : x)->value);
    Expr *order = expr_sort_order(&e->record, keys);
    return last_of_equals_first ? counted_from_end(e, order, t_dim(e, x, -1)) : order;
}

static Tensor *leading(Eval *e, Tensor *ascending, Ranking spec)
{
    return t_slice(e, spec.descending ? backwards(e, ascending) : ascending, -1, 0, spec.count, 1);
}

Ranked math_rank(Eval *e, Tensor *x, Ranking spec)
{
    x = t_transpose(e, x, spec.axis, -1);
    Dim width = t_dim(e, x, -1);
    if (dim_is_known(spec.count) && (spec.count < 0 || (dim_is_known(width) && spec.count > width)))
        eval_fail(e, "%lld elements cannot be taken from its axis", (long long)spec.count);
    if (eval_failed(e))
        return (Ranked){x, x};

    Record *r = &e->record;
    Expr *order = ascending_order(e, x, spec.descending), *sorted = in_order(r, x->value, order);
    Expr *undecided =
        expr_reduce(r, FN_ADD, noise_only_undecided(e, x->noise ? t_noise(e, x) : NULL),
                    1U << last_axis(order));
    Tensor *own = leading(e, t_with(e, &(Tensor){.dtype = DTYPE_I64}, order, undecided), spec);
    Tensor *places = math_contest(e, own,
                                  (Contest){math_as_compared(e, x), NULL, spec.descending,
                                            spec.promise, eval_axis(e, spec.axis, t_rank(x))});
    Expr *noise = x->noise && t_is_float(x) ? noise_of_ranked(e, x, sorted) : NULL;
    Tensor *values = spec.promise == PROMISE_NONE && eval_has_budget(e)
                         ? t_gather(e, x, places, -1)
                         : leading(e, t_with(e, x, sorted, noise_add(e, noise, undecided)), spec);
    return (Ranked){t_transpose(e, values, spec.axis, -1), t_transpose(e, places, spec.axis, -1)};
}
