// The noise of a coordinate is found by sampling again at its bounds. That gives the local slope,
// which differs on the two sides of an element, and the jump of a filter that is not continuous.
#include "runtime/ops/math/samples.h"

#include "runtime/ops/math/linear.h"
#include "runtime/tensor/noise.h"
#include "runtime/tensor/ties.h"

// A deviation for which a difference of 1 is just within the budget.
#define JUST_WITHIN (1.01 / SCORE_LIMIT)

enum { FEW_TAPS = 16 };

typedef struct Source {
    Tensor *elements; // with the sampled axes merged
    const Dim *extents;
    int rank;
    Filter filter;
} Source;

Coordinate math_coordinate(Eval *e, Expr *value, Expr *noise)
{
    Record *r = &e->record;
    Expr *reach = noise_reach(e, noise);
    return (Coordinate){value, MAP(r, FN_SUB, value, reach), MAP(r, FN_ADD, value, reach)};
}

// 0 where both are the same infinity, or both are NaN.
static Expr *gap_between(Eval *e, const Tensor *a, const Tensor *b)
{
    Record *r = &e->record;
    if (!t_is_float(a))
        return MAP(r, FN_ABS, MAP(r, FN_FROM_INT, MAP(r, FN_INT_SUB, a->value, b->value)));
    Expr *has_number =
        MAP(r, FN_OR, MAP(r, FN_EQUAL, a->value, a->value), MAP(r, FN_EQUAL, b->value, b->value));
    Expr *differ = MAP(r, FN_XOR, has_number, MAP(r, FN_EQUAL, a->value, b->value));
    return MAP(r, FN_SELECT, differ, MAP(r, FN_ABS, MAP(r, FN_SUB, a->value, b->value)),
               expr_float(r, 0));
}

// Widens the budget of `y` to reach `other`.
static Tensor *reaching(Eval *e, Tensor *y, const Tensor *other)
{
    Record *r = &e->record;
    // A 16-bit value is also held to a typical score, which many ties must not raise.
    double margin = !t_is_float(y)                      ? 1
                    : dtype_traits(y->dtype).bits <= 16 ? 2 * JUST_WITHIN
                                                        : JUST_WITHIN;
    Expr *deviation = MAP(r, FN_MUL, gap_between(e, y, other), expr_float(r, margin));
    deviation = noise_add(e, deviation, other->noise ? MAP(r, FN_SQRT, other->noise) : NULL);
    Expr *noise = MAP(r, FN_MUL, deviation, deviation);
    return t_with(e, y, y->value, y->noise ? MAP(r, FN_MAX, y->noise, noise) : noise);
}

Tensor *math_any_of(Eval *e, Tensor *const *options, int count)
{
    Record *r = &e->record;
    Tensor *y = options[0];
    if (!t_settles_steps(e, t_shape(y))) {
        for (int i = 1; i < count && eval_has_budget(e); i++)
            y = reaching(e, y, options[i]);
        return y;
    }
    Expr *zero = expr_float(r, 0), *gaps = zero;
    for (int i = 1; i < count; i++)
        gaps = MAP(r, FN_ADD, gaps, gap_between(e, y, options[i]));
    return t_one_of(e, MAP(r, FN_XOR, MAP(r, FN_EQUAL, gaps, zero), expr_int(r, 1)), options,
                    count);
}

static Tensor *gather_taps(Eval *e, Tensor *elements, Tensor *index)
{
    int last = t_rank(elements) - 1;
    Tensor *flat = t_merge_axes(e, index, t_rank(index) - 2, t_rank(index));
    Shape shape = *t_shape(elements);
    shape.dims[MAX(last, 0)] = t_dim(e, flat, -1);
    return t_split_axis(e, t_gather(e, elements, t_broadcast(e, flat, &shape), last), last,
                        t_dim(e, index, -2), t_dim(e, index, -1));
}

// Whether an element of weight 0 is read at all is up to the kernel, and shows if it is not finite.
static Tensor *weighted(Eval *e, Tensor *elements, Tensor *weight)
{
    Record *r = &e->record;
    Tensor *terms = t_mul(e, elements, weight);
    if (!terms->noise)
        return terms;
    Expr *is_idle = MAP(r, FN_EQUAL, weight->value, expr_float(r, 0));
    Expr *doubt = MAP(r, FN_SELECT, is_idle, terms->value, expr_float(r, 0));
    return t_plus_noise(e, terms, doubt);
}

// A few taps are added in one fused map, which is much faster than so short a reduction.
static Tensor *sum_of_taps(Eval *e, Tensor *terms, Axes across)
{
    Dim count = t_dim(e, terms, -2);
    if (count > FEW_TAPS)
        return t_sum(e, terms, across);
    Tensor *total = t_slice(e, terms, -2, 0, 1, 1);
    for (Dim tap = 1; tap < count; tap++)
        total = t_add(e, total, t_slice(e, terms, -2, tap, 1, 1));
    return total;
}

// Kernels for regions read the first element for such a tap, with a weight of 0.
static Tensor *term_beyond_edge(Eval *e, const Source *source)
{
    Tensor *zero = t_full(e, source->elements->dtype, &(Shape){0}, 0);
    if (!e->rules.spreads_non_finite || source->filter.edge != EDGE_MARGIN)
        return zero;
    Tensor *first = t_slice(e, source->elements, -1, 0, 1, 1);
    return t_mul(e, t_unsqueeze(e, first, 1U << t_rank(first)), zero);
}

static Tensor *sample_at(Eval *e, const Source *source, Expr *const *at)
{
    const Filter *filter = &source->filter;
    DType dtype = source->elements->dtype;
    Taps taps = filter_taps(e, filter, at[0], source->extents[0], dtype);
    for (int i = 1; i < source->rank; i++)
        taps = filter_combine(e, taps, filter_taps(e, filter, at[i], source->extents[i], dtype),
                              source->extents[i]);
    Tensor *terms = gather_taps(e, source->elements, taps.index);
    Axes across = 1U << eval_axis(e, -2, t_rank(terms));
    if (taps.weight)
        terms = weighted(e, terms, taps.weight);
    if (taps.counts)
        terms = t_where(e, taps.counts, terms, term_beyond_edge(e, source));
    if (taps.weight)
        terms = (filter->takes_largest ? t_max : sum_of_taps)(e, terms, across);
    return t_squeeze(e, terms, across);
}

static bool has_ties(Eval *e, const Source *source, const Coordinate *at)
{
    Record *r = &e->record;
    Expr *total = expr_float(r, 0);
    for (int i = 0; i < source->rank; i++) {
        Expr *slack = MAP(r, FN_SUB, filter_nearest(e, &source->filter, at[i].highest),
                          filter_nearest(e, &source->filter, at[i].lowest));
        total = MAP(r, FN_ADD, total, expr_reduce(r, FN_ADD, slack, ~0U));
    }
    return record_compute(r, &total, 1) && record_element(r, total, 0) != 0;
}

// Any corner of the box that the bounds make may be the one that is picked.
static Tensor *with_ties(Eval *e, const Source *source, const Coordinate *at, Tensor *y)
{
    int corners = 1 << source->rank;
    Tensor **options = NEW_ARRAY(&e->record.arena, Tensor *, (size_t)corners + 1);
    options[0] = y;
    for (int corner = 0; corner < corners; corner++) {
        Expr *moved[MAX_RANK] = {0};
        for (int i = 0; i < source->rank; i++)
            moved[i] = corner >> i & 1 ? at[i].highest : at[i].lowest;
        options[corner + 1] = sample_at(e, source, moved);
    }
    return math_any_of(e, options, corners + 1);
}

static Tensor *with_slopes(Eval *e, const Source *source, const Coordinate *at, Tensor *y)
{
    Record *r = &e->record;
    for (int axis = 0; axis < source->rank; axis++) {
        Expr *moved[MAX_RANK] = {0}, *changes[2];
        for (int side = 0; side < 2; side++) {
            for (int i = 0; i < source->rank; i++)
                moved[i] = i != axis ? at[i].value : side ? at[i].highest : at[i].lowest;
            changes[side] = gap_between(e, y, sample_at(e, source, moved));
        }
        Expr *noise = noise_through(e, MAP(r, FN_MAX, changes[0], changes[1]),
                                    expr_float(r, JUST_WITHIN * JUST_WITHIN));
        y = t_plus_noise(e, y, noise);
    }
    return y;
}

// Bounds that are more than an element apart say nothing of what lies between them, unless that is
// all beyond an edge where nothing changes. This is infinite for those, and otherwise 0.
static Expr *noise_if_unbounded(Eval *e, const Filter *filter, Coordinate at, Dim extent)
{
    Record *r = &e->record;
    if (filter->edge != EDGE_MIRROR && filter->edge != EDGE_MIRROR_CENTRES) {
        double radius = (double)filter_tap_count(filter);
        at.lowest = MAP(r, FN_MAX, at.lowest, expr_float(r, -radius));
        at.highest = MAP(r, FN_MIN, at.highest, expr_float(r, (double)extent + radius));
    }
    Expr *is_close = MAP(r, FN_LESS_EQUAL, MAP(r, FN_SUB, at.highest, at.lowest),
                         expr_float(r, fmax(filter->widening, 1)));
    return MAP(r, FN_SELECT, MAP(r, FN_AND, is_close, MAP(r, FN_IS_FINITE, at.value)),
               expr_float(r, 0), expr_float(r, INFINITY));
}

static Tensor *sample_some(Eval *e, const Source *source, const Coordinate *all, Dim first,
                           Dim count)
{
    Record *r = &e->record;
    Coordinate at[MAX_RANK] = {0};
    Expr *values[MAX_RANK] = {0};
    for (int i = 0; i < source->rank; i++) {
        int last = all[i].value->shape.rank - 1;
        at[i] = (Coordinate){expr_slice(r, all[i].value, last, first, count, 1),
                             expr_slice(r, all[i].lowest, last, first, count, 1),
                             expr_slice(r, all[i].highest, last, first, count, 1)};
        values[i] = at[i].value;
    }
    Tensor *y = sample_at(e, source, values);
    bool is_nearest = source->filter.blend == BLEND_NEAREST;
    if (!eval_has_budget(e) || (is_nearest && !has_ties(e, source, at)))
        return y;
    y = (is_nearest ? with_ties : with_slopes)(e, source, at, y);
    for (int i = 0; i < source->rank; i++)
        y = t_plus_noise(e, y, noise_if_unbounded(e, &source->filter, at[i], source->extents[i]));
    return y;
}

static Tensor *sample_in_blocks(Eval *e, const Source *source, const Coordinate *at, Dim count)
{
    Dim cost = record_span(&e->record, t_shape(source->elements), 0, t_rank(source->elements) - 1);
    for (int i = 0; i < source->rank; i++)
        cost = dim_mul(e->record.symbols, cost, filter_tap_count(&source->filter));
    Dim block = math_block_rows(e, count, cost);
    if (block == count)
        return sample_some(e, source, at, 0, count);
    t_settle(e, source->elements);
    for (int i = 0; i < source->rank; i++)
        record_compute(&e->record, (Expr *[]){at[i].value, at[i].lowest, at[i].highest}, 3);
    VEC(Tensor *) blocks = {0};
    for (Dim first = 0; first < count && !eval_failed(e); first += block)
        PUSH(&e->record.arena, blocks,
             t_settle(e, sample_some(e, source, at, first, MIN(block, count - first))));
    return t_concat(e, blocks.items, (int)blocks.count, -1);
}

Tensor *math_sample(Eval *e, Tensor *x, const Coordinate *at, int rank, Filter filter)
{
    int first = t_rank(x) - rank;
    if (eval_failed(e) || rank < 1 || first < 0)
        return eval_fail(e, "a tensor of rank %d cannot be sampled on %d axes", t_rank(x), rank);
    if (!t_is_float(x) && filter.blend != BLEND_NEAREST)
        return eval_unsupported(e, "interpolating %s tensors is not supported",
                                dtype_name(x->dtype));
    Source source = {t_merge_axes(e, x, first, t_rank(x)), t_shape(x)->dims + first, rank, filter};
    Shape shape = *t_shape(source.elements);
    shape.dims[first] = at->value->shape.dims[at->value->shape.rank - 1];
    if (e->rules.mode == MODE_SHAPES || !shape_validate(&shape, &e->record.error))
        return t_unknown(e, x->dtype, &shape);
    if (shape_count(&shape) == 0)
        return t_full(e, x->dtype, &shape, 0);
    if (t_dim(e, source.elements, -1) == 0)
        return eval_fail(e, "an empty axis cannot be sampled");
    return sample_in_blocks(e, &source, at, shape.dims[first]);
}
