// Elements that could have come in either order are ties. The slack of a place reaches the furthest
// element that could have stood there.
#include "runtime/ops/math/ordering.h"

#include "runtime/ops/math/reductions.h"
#include "runtime/tensor/noise.h"

#include <float.h>

// `x` as a comparison of its own elements sees it. Rounding keeps order, so rounded copies can
// change places only if they round to one number. The least noise makes just those ties.
static Tensor *as_compared(Eval *e, Tensor *x)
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
    Dim count = t_dim(e, rows, -1);
    return t_slice(e, rows, -1, dim_sub(e->record.symbols, count, 1), count, -1);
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

Tensor *math_place_of_extreme(Eval *e, Tensor *x, Extreme spec)
{
    Record *r = &e->record;
    Shape shape = reduced_shape(x, spec.axes);
    Dim count = t_count(e, x, spec.axes);
    if (count == 0 && t_count(e, x, ~spec.axes) != 0)
        return eval_fail(e, "there are no elements to choose from");
    x = as_compared(e, spec.least ? math_opposite(e, x) : x);
    Tensor *rows =
        t_with(e, x, expr_rows(r, x->value, spec.axes), expr_rows(r, x->noise, spec.axes));
    Tensor *place = t_arg_max(e, spec.last_of_equals ? backwards(e, rows) : rows,
                              1U << eval_axis(e, -1, t_rank(rows)));
    if (spec.last_of_equals)
        place->value = counted_from_end(e, place->value, count);
    return t_reshape(e, place, &shape);
}

Tensor *math_hardmax(Eval *e, Tensor *x, Axes axes)
{
    Record *r = &e->record;
    if (t_count(e, x, axes) == 0)
        return x;
    Shape row = reduced_shape(x, ~axes);
    Tensor *place = math_place_of_extreme(e, x, (Extreme){.axes = axes});
    Expr *chosen = MAP(r, FN_INT_EQUAL, expr_iota(r, &row), place->value), *ties = NULL;
    if (place->noise) { // in a row with a tie, it is between those that may equal the greatest
        Tensor *compared = as_compared(e, x);
        Expr *contends = t_equal(e, compared, t_max(e, compared, axes))->noise;
        ties = MAP(r, FN_MIN, contends, place->noise);
    }
    return t_where(e, t_result(e, DTYPE_BOOL, chosen, ties), t_full(e, x->dtype, &(Shape){0}, 1),
                   t_full(e, x->dtype, &(Shape){0}, 0));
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

// The least and the most that the element of each rank may be, in ascending order.
typedef struct Bounds {
    Expr *low, *high;
} Bounds;

static Bounds bounds_by_rank(Eval *e, const Tensor *x, Expr *order)
{
    Record *r = &e->record;
    Expr *noise = t_is_float(x) ? t_noise(e, x) : NULL;
    if (!noise) {
        Expr *sorted = in_order(r, order_key(e, x->dtype, x->value), order);
        return (Bounds){sorted, sorted};
    }
    Expr *low = MAP(r, FN_SUB, x->value, noise_reach(e, noise)),
         *high = MAP(r, FN_ADD, x->value, noise_reach(e, noise));
    return (Bounds){in_order(r, low, expr_sort_order(r, low)),
                    in_order(r, high, expr_sort_order(r, high))};
}

static Expr *precedes(Record *r, Expr *a, Expr *b)
{
    if (!a->is_float)
        return MAP(r, FN_INT_LESS, a, b);
    Expr *only_b_is_nan = MAP(r, FN_INT_LESS, MAP(r, FN_EQUAL, b, b), MAP(r, FN_EQUAL, a, a));
    return MAP(r, FN_OR, MAP(r, FN_LESS, a, b), only_b_is_nan);
}

// Numbers the runs of ranks whose elements may change places. The ranks in [from, to) are one run.
static Expr *runs_of_ties(Record *r, Bounds bounds, Dim from, Dim to)
{
    int last = last_axis(bounds.low);
    Expr *rank = expr_iota(r, &(Shape){1, {bounds.low->shape.dims[last]}});
    Expr *before = MAP(r, FN_INT_MAX, MAP(r, FN_INT_SUB, rank, expr_int(r, 1)), expr_int(r, 0));
    Expr *previous = in_order(r, bounds.high, expr_broadcast(r, before, &bounds.high->shape));
    Expr *may_start = MAP(r, FN_OR, MAP(r, FN_INT_LESS_EQUAL, rank, expr_int(r, from)),
                          MAP(r, FN_INT_LESS_EQUAL, expr_int(r, to), rank));
    return expr_running_sum(r, MAP(r, FN_AND, precedes(r, previous, bounds.low), may_start));
}

// How far each of `x` is from the furthest in its run.
static Expr *spread_in_run(Record *r, Expr *x, Expr *runs)
{
    Expr *gaps[2];
    for (int side = 0; side < 2; side++) {
        Expr *start = expr_broadcast(r, expr_float(r, side ? -INFINITY : INFINITY), &x->shape);
        Expr *end = in_order(
            r, expr_scatter(r, start, runs, x, last_axis(x), side ? FN_MAX : FN_MIN), runs);
        gaps[side] = MAP(r, FN_SELECT, MAP(r, FN_EQUAL, x, end), expr_float(r, 0),
                         MAP(r, FN_ABS, MAP(r, FN_SUB, x, end)));
    }
    return MAP(r, FN_MAX, gaps[0], gaps[1]);
}

// A value is no less sure for a tie: whichever element has its rank lies within that rank's bounds.
static Expr *noise_of_ranked(Eval *e, Expr *sorted, Bounds bounds)
{
    Record *r = &e->record;
    Expr *reach =
        MAP(r, FN_MAX, MAP(r, FN_SUB, sorted, bounds.low), MAP(r, FN_SUB, bounds.high, sorted));
    return MAP(r, FN_SCALE_NOISE, reach, expr_float(r, 1 / (SCORE_LIMIT * SCORE_LIMIT)));
}

// Adds their noise to the whole rows of `x`, sorted ascending. [from, to) come in any order.
static void allow_ties(Eval *e, Tensor *x, Ranked sorted, Dim from, Dim to)
{
    Record *r = &e->record;
    Expr *places = sorted.places->value, *values = sorted.values->value;
    Bounds bounds = bounds_by_rank(e, as_compared(e, x), places);
    Expr *runs = runs_of_ties(r, bounds, from, to), *noise = NULL;
    Expr *slack = spread_in_run(r, MAP(r, FN_FROM_INT, places), runs);
    if (x->noise && t_is_float(x))
        noise = noise_of_ranked(e, values, bounds);
    if (to - from > 1) { // at two deviations, as every element may be that far out
        Expr *gap = spread_in_run(r, t_treat_as(e, sorted.values, DTYPE_F64)->value, runs);
        noise = noise_add(e, noise, noise_through(e, gap, expr_float(r, t_is_float(x) ? 0.25 : 1)));
    }
    Expr *undecided =
        expr_reduce(r, FN_ADD, noise_only_undecided(e, x->noise ? t_noise(e, x) : NULL),
                    1U << last_axis(values));
    *sorted.values = *t_with(e, sorted.values, values, noise_add(e, noise, undecided));
    sorted.places->noise = noise_add(e, MAP(r, FN_MUL, slack, slack), undecided);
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
    Tensor *rows = spec.descending ? backwards(e, ascending) : ascending;
    return t_transpose(e, t_slice(e, rows, -1, 0, spec.count, 1), spec.axis, -1);
}

Ranked math_rank(Eval *e, Tensor *x, Ranking spec)
{
    x = t_transpose(e, x, spec.axis, -1);
    Dim width = t_dim(e, x, -1);
    if (dim_is_known(spec.count) && (spec.count < 0 || (dim_is_known(width) && spec.count > width)))
        eval_fail(e, "%lld elements cannot be taken from its axis", (long long)spec.count);
    if (eval_failed(e))
        return (Ranked){x, x};

    Expr *order = ascending_order(e, x, spec.descending);
    Ranked sorted = {t_with(e, x, in_order(&e->record, x->value, order), NULL),
                     t_exact(e, order, DTYPE_I64)};
    if (eval_has_budget(e) && (spec.promise != PROMISE_STABLE || t_noise(e, x))) {
        Dim unordered = spec.promise == PROMISE_NONE ? spec.count : 0;
        Dim from = spec.descending ? width - unordered : 0;
        allow_ties(e, x, sorted, from, from + unordered);
    }
    return (Ranked){leading(e, sorted.values, spec), leading(e, sorted.places, spec)};
}
