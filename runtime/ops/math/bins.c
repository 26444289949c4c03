// A value that is within its noise of an edge may fall on either side of it.
#include "runtime/ops/math/bins.h"

#include "runtime/ops/math/reductions.h"
#include "runtime/tensor/noise.h"
#include "runtime/tensor/ties.h"

// `x` moved to one end of its reach: down for a `side` of -1, and up for 1.
static Expr *shifted(Eval *e, const Tensor *x, int side)
{
    Record *r = &e->record;
    Expr *reach = noise_reach(e, t_noise(e, x));
    return MAP(r, side < 0 ? FN_SUB : FN_ADD, x->value, reach);
}

Tensor *math_whole_between(Eval *e, Expr *lowest, Expr *exact, Expr *highest, Expr *doubt,
                           DType dtype)
{
    Record *r = &e->record;
    Expr *slack = MAP(r, FN_MAX, MAP(r, FN_SUB, highest, exact), MAP(r, FN_SUB, exact, lowest));
    Tensor *y =
        t_settles_steps(e, &exact->shape)
            ? t_step_between(e, lowest, exact, highest, doubt)
            : t_result(e, DTYPE_F64, exact,
                       noise_add(e, MAP(r, FN_MUL, slack, slack), noise_only_undecided(e, doubt)));
    return t_with(e, &(Tensor){.dtype = dtype}, MAP(r, FN_TO_INT, y->value, expr_int(r, dtype)),
                  y->noise);
}

// A bisection of all the values at once. NaN goes past every edge.
static Expr *bisect(Record *r, Expr *edges, Expr *values, bool past_equals)
{
    int last = edges->shape.rank - 1;
    Dim count = edges->shape.dims[last];
    Function stops = edges->is_float ? past_equals ? FN_LESS : FN_LESS_EQUAL
                     : past_equals   ? FN_INT_LESS
                                     : FN_INT_LESS_EQUAL;
    Expr *passed = expr_broadcast(r, expr_int(r, 0), &values->shape);
    for (Dim open = count; open > 0; open /= 2) {
        Dim step = (open + 1) / 2;
        Expr *edge = expr_gather(r, edges, MAP(r, FN_INT_ADD, passed, expr_int(r, step - 1)), last);
        passed = MAP(r, FN_SELECT, MAP(r, stops, values, edge), passed,
                     MAP(r, FN_INT_ADD, passed, expr_int(r, step)));
    }
    return passed;
}

static Tensor *with_search_ties(Eval *e, const Tensor *edges, const Tensor *values, Expr *found,
                                bool past_equals)
{
    Record *r = &e->record;
    Expr *of_edges = t_noise(e, edges), *of_values = t_noise(e, values);
    Expr *undecided = noise_add(
        e, expr_reduce(r, FN_ADD, noise_only_undecided(e, of_edges), 1U << (t_rank(edges) - 1)),
        noise_only_undecided(e, of_values));
    if (!undecided || !t_is_float(values))
        return t_result(e, DTYPE_I64, found, undecided);
    Expr *lowest = bisect(r, shifted(e, edges, 1), shifted(e, values, -1), past_equals);
    Expr *highest = bisect(r, shifted(e, edges, -1), shifted(e, values, 1), past_equals);
    return math_whole_between(e, MAP(r, FN_FROM_INT, lowest), MAP(r, FN_FROM_INT, found),
                              MAP(r, FN_FROM_INT, highest), undecided, DTYPE_I64);
}

Tensor *math_search_sorted(Eval *e, Tensor *edges, Tensor *values, bool past_equals)
{
    DType dtype = t_unify(e, &edges, &values);
    const Shape *shape = t_shape(values);
    if (t_rank(edges) == 0 || (t_rank(edges) > 1 && t_rank(edges) != t_rank(values)))
        return eval_fail(e, "its boundaries must have one axis, or as many as its values");
    if (e->rules.mode == MODE_SHAPES || eval_failed(e))
        return t_unknown(e, DTYPE_I64, shape);
    if (t_rank(edges) == 1)
        values = t_merge_axes(e, values, 0, t_rank(values));
    Expr *found = bisect(&e->record, order_key(e, dtype, edges->value),
                         order_key(e, dtype, values->value), past_equals);
    return t_reshape(e, with_search_ties(e, edges, values, found, past_equals), shape);
}

typedef struct Histogram {
    Dim bins;
    Tensor *lowest, *highest;
    bool holds_all;
} Histogram;

// In bins, from the lowest edge. An IEEE division gives a whole quotient of exact operands exactly.
static Tensor *positions_in(Eval *e, const Histogram *h, Tensor *x)
{
    Record *r = &e->record;
    Tensor *scaled =
        t_may_round(e, t_mul(e, t_may_round(e, t_sub(e, x, h->lowest)), t_int(e, h->bins)));
    Tensor *width = t_may_round(e, t_sub(e, h->highest, h->lowest));
    Tensor *position = t_may_round(e, t_div(e, scaled, width));
    Expr *if_ieee =
        noise_ieee_rounded(e, position->value, noise_add(e, scaled->noise, width->noise),
                           rules_storage(&e->rules, x->dtype));
    if (if_ieee)
        position->noise = MAP(r, FN_SELECT, MAP(r, FN_EQUAL, if_ieee, expr_float(r, 0)), if_ieee,
                              position->noise);
    return position;
}

// Each element's bin, counted after one for what is below. One more is for all the rest.
static Expr *slots_of(Eval *e, const Histogram *h, Expr *x, Expr *positions)
{
    Record *r = &e->record;
    Expr *bin = MAP(r, FN_MIN, MAP(r, FN_MAX, positions, expr_float(r, 0)),
                    expr_float(r, (double)h->bins - 1));
    Expr *slot = MAP(r, FN_INT_ADD, MAP(r, FN_TO_INT, bin, expr_int(r, DTYPE_I64)), expr_int(r, 1));
    if (!h->holds_all) {
        slot = MAP(r, FN_SELECT, MAP(r, FN_LESS, x, h->lowest->value), expr_int(r, 0), slot);
        slot = MAP(r, FN_SELECT, MAP(r, FN_LESS_EQUAL, x, h->highest->value), slot,
                   expr_int(r, h->bins + 1));
    }
    return slot;
}

static Expr *slots_leaning(Eval *e, const Histogram *h, Tensor *x, Tensor *positions, int side)
{
    return slots_of(e, h, shifted(e, x, side), shifted(e, positions, side));
}

static Expr *tally(Eval *e, const Histogram *h, Expr *slots)
{
    Record *r = &e->record;
    Expr *none = expr_broadcast(r, expr_int(r, 0), &(Shape){1, {h->bins + 2}});
    return expr_scatter(r, none, slots, expr_int(r, 1), 0, FN_INT_ADD);
}

// The counts, where each element at an edge falls to one side.
static Tensor *settled_counts(Eval *e, const Histogram *h, Tensor *x, Tensor *positions)
{
    Record *r = &e->record;
    Tensor *slots = t_step_between(e, MAP(r, FN_FROM_INT, slots_leaning(e, h, x, positions, -1)),
                                   MAP(r, FN_FROM_INT, slots_of(e, h, x->value, positions->value)),
                                   MAP(r, FN_FROM_INT, slots_leaning(e, h, x, positions, 1)), NULL);
    Expr *counts = tally(e, h, MAP(r, FN_TO_INT, slots->value, expr_int(r, DTYPE_I64)));
    Expr *undecided = noise_add(e, noise_only_undecided(e, x->noise), slots->noise);
    return t_result(e, DTYPE_I64, expr_slice(r, counts, 0, 1, h->bins, 1),
                    expr_reduce(r, FN_ADD, undecided, ~0U));
}

// The squared number of elements that may cross either edge of each bin.
static Expr *histogram_slack(Eval *e, const Histogram *h, Tensor *x, Tensor *positions)
{
    Record *r = &e->record;
    Expr *low = tally(e, h, slots_leaning(e, h, x, positions, -1)),
         *high = tally(e, h, slots_leaning(e, h, x, positions, 1));
    Expr *crossing = expr_running_sum(r, MAP(r, FN_INT_SUB, low, high));
    Expr *slack = MAP(r, FN_FROM_INT,
                      MAP(r, FN_INT_ADD, expr_slice(r, crossing, 0, 0, h->bins, 1),
                          expr_slice(r, crossing, 0, 1, h->bins, 1)));
    return noise_add(e, MAP(r, FN_MUL, slack, slack),
                     expr_reduce(r, FN_ADD, noise_only_undecided(e, x->noise), ~0U));
}

// The range of `x`, and one more on each side if that is a point.
static void fit_range(Eval *e, Histogram *h, Tensor *x)
{
    h->lowest = math_least(e, x, 1U << 0);
    h->highest = math_greatest(e, x, 1U << 0);
    h->holds_all = true;
    double width = t_read_double(e, h->highest, 0) - t_read_double(e, h->lowest, 0);
    if (!isfinite(width))
        eval_fail(e, "the range of its operand is not finite");
    if (width == 0) {
        h->lowest = t_sub(e, h->lowest, t_scalar(e, 1));
        h->highest = t_add(e, h->highest, t_scalar(e, 1));
    }
}

// A count that is kept in a float stops growing at 2^bits. A kernel has one for each thread, so its
// total lies anywhere from there to the true one.
static Tensor *as_counted_in(Eval *e, Tensor *counts, DType dtype)
{
    Record *r = &e->record;
    Tensor *y = t_cast(e, counts, dtype);
    if (!t_is_float(y) || !eval_has_budget(e) || !eval_has_term(e, TERM_LONG_TOTAL))
        return y;
    Expr *stop = expr_float(r, ldexp(1, rules_storage(&e->rules, dtype).bits));
    Expr *half_lost = MAP(r, FN_MUL, MAP(r, FN_SUB, y->value, MAP(r, FN_MIN, y->value, stop)),
                          expr_float(r, 0.5));
    return t_with(e, y, MAP(r, FN_SUB, y->value, half_lost),
                  noise_add(e, y->noise, noise_of_stalling(e, half_lost)));
}

Tensor *math_histogram(Eval *e, Tensor *x, Dim bins, double lowest, double highest)
{
    Record *r = &e->record;
    DType dtype = x->dtype, real = t_is_float(x) ? dtype : DTYPE_F64;
    if (e->rules.mode == MODE_SHAPES)
        return t_unknown(e, dtype, &(Shape){1, {bins}});
    if (bins < 1 || bins > MAX_ELEMENTS || !(lowest <= highest) || !isfinite(highest - lowest))
        return eval_fail(e, "it must have bins, over a finite range");
    if (t_count(e, x, ~0U) == 0)
        return t_full(e, dtype, &(Shape){1, {bins}}, 0);
    x = t_treat_as(e, t_merge_axes(e, x, 0, t_rank(x)), real);
    Histogram h = {bins, t_cast(e, t_scalar(e, lowest), real),
                   t_cast(e, t_scalar(e, highest), real)};
    if (lowest == highest)
        fit_range(e, &h, x);

    Tensor *positions = positions_in(e, &h, x);
    if (t_settles_steps(e, t_shape(x)))
        return as_counted_in(e, settled_counts(e, &h, x, positions), dtype);
    Expr *all = tally(e, &h, slots_of(e, &h, x->value, positions->value)),
         *counts = expr_slice(r, all, 0, 1, bins, 1);
    Tensor *y = as_counted_in(e, t_exact(e, counts, DTYPE_I64), dtype);
    if (!eval_has_budget(e))
        return y;
    double scale = t_is_float(y) ? 1.01 / (SCORE_LIMIT * SCORE_LIMIT) : 1;
    return t_plus_noise(e, y,
                        MAP(r, FN_MUL, histogram_slack(e, &h, x, positions), expr_float(r, scale)));
}

Tensor *math_bincount(Eval *e, Tensor *x, Tensor *weights, Dim least_bins)
{
    if (t_rank(x) != 1 || !dtype_is_integer(x->dtype))
        return eval_fail(e, "its operand must be a list of integers");
    weights = weights ? weights : t_full(e, DTYPE_I64, t_shape(x), 1);
    if (e->rules.mode == MODE_SHAPES)
        return t_unknown(e, weights->dtype, &(Shape){1, {DIM_UNKNOWN}});
    x = t_cast(e, x, DTYPE_I64);
    Ints greatest = t_read_ints(e, math_greatest(e, x, 1U << 0));
    Dim bins = greatest.count ? MAX(MIN(greatest.items[0], MAX_ELEMENTS) + 1, least_bins) : 0;
    return t_scatter(e, t_full(e, weights->dtype, &(Shape){1, {bins}}, 0), x, weights, 0, FN_ADD);
}
