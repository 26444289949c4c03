// Taps and their weights are exact expressions of the coordinate. Only a weight gets noise.
#include "runtime/ops/math/filters.h"

#include "runtime/tensor/noise.h"

static Expr *plus(Record *r, Expr *x, double number)
{
    return MAP(r, FN_ADD, x, expr_float(r, number));
}

static Expr *times(Record *r, Expr *x, double number)
{
    return MAP(r, FN_MUL, x, expr_float(r, number));
}

static Expr *clamped(Record *r, Expr *x, double lowest, double highest)
{
    return MAP(r, FN_MAX, MAP(r, FN_MIN, x, expr_float(r, highest)), expr_float(r, lowest));
}

static Expr *is_between(Record *r, Expr *x, double lowest, double highest)
{
    return MAP(r, FN_EQUAL, x, clamped(r, x, lowest, highest));
}

// Folds the whole line into [start, start + length].
static Expr *mirrored(Record *r, Expr *x, double start, double length)
{
    if (length == 0)
        return times(r, x, 0);
    Expr *offset = plus(r, x, -start);
    Expr *periods = MAP(r, FN_RINT, MAP(r, FN_DIV, offset, expr_float(r, 2 * length)));
    return plus(r, MAP(r, FN_ABS, MAP(r, FN_SUB, offset, times(r, periods, 2 * length))), start);
}

static Expr *brought_inside(Record *r, Expr *x, EdgeMode edge, double last)
{
    if (edge == EDGE_MIRROR)
        x = mirrored(r, x, -0.5, last + 1);
    else if (edge == EDGE_MIRROR_CENTRES)
        x = mirrored(r, x, 0, last);
    return clamped(r, x, 0, last);
}

Expr *filter_nearest(Eval *e, const Filter *filter, Expr *at)
{
    Record *r = &e->record;
    switch (filter->pick) {
    case PICK_HALF_DOWN: return MAP(r, FN_CEIL, plus(r, at, -0.5));
    case PICK_HALF_UP: return MAP(r, FN_FLOOR, plus(r, at, 0.5));
    case PICK_DOWN: return MAP(r, FN_FLOOR, at);
    case PICK_UP: return MAP(r, FN_CEIL, at);
    default: return MAP(r, FN_RINT, at);
    }
}

static bool is_widened(const Filter *filter)
{
    return filter->widening > 1 && filter->blend != BLEND_NEAREST;
}

Dim filter_tap_count(const Filter *filter)
{
    double radius = (filter->blend == BLEND_CUBIC ? 2 : 1) * fmax(filter->widening, 1);
    return filter->blend == BLEND_NEAREST ? 1 : 2 * (Dim)ceil(fmin(radius, (double)MAX_ELEMENTS));
}

// The whole coordinates on either side of `at`.
static Expr *neighbours(Record *r, Expr *at, Dim count)
{
    Expr *steps = MAP(r, FN_FROM_INT, expr_iota(r, &(Shape){2, {count, 1}}));
    return MAP(r, FN_ADD, MAP(r, FN_FLOOR, at), plus(r, steps, 1 - (double)count / 2));
}

// Keys' kernel, as factors that are zero at the whole distances.
static Expr *cubic_weight(Record *r, Expr *distance, Expr *is_inner, double slope)
{
    Expr *d = MAP(r, FN_MIN, distance, expr_float(r, 2)), *to_end = plus(r, d, -2);
    Expr *inner = plus(r, MAP(r, FN_MUL, plus(r, times(r, d, slope + 2), -1), d), -1);
    Expr *outer = times(r, MAP(r, FN_MUL, to_end, to_end), slope);
    return MAP(r, FN_MUL, plus(r, d, -1), MAP(r, FN_SELECT, is_inner, inner, outer));
}

// A weight is what is left when larger terms cancel, so its error is of their size and not its own.
static Tensor *weight_at(Eval *e, const Filter *filter, Expr *distance, DType dtype)
{
    Record *r = &e->record;
    Expr *one = expr_float(r, 1);
    if (filter->blend == BLEND_LINEAR) {
        Format format = format_coarser(filter->format, rules_storage(&e->rules, dtype));
        return t_result(e, dtype, clamped(r, MAP(r, FN_SUB, one, distance), 0, 1),
                        noise_rounded(e, one, NULL, format, 1));
    }
    Expr *is_inner = MAP(r, FN_LESS, distance, one);
    Expr *terms =
        MAP(r, FN_SELECT, is_inner, expr_float(r, 2), expr_float(r, 8 * fabs(filter->cubic_slope)));
    return t_may_round(e,
                       t_result(e, dtype, cubic_weight(r, distance, is_inner, filter->cubic_slope),
                                noise_rounded(e, terms, NULL, filter->format, 2)));
}

static Tensor *both(Eval *e, Tensor *a, Tensor *b)
{
    return a && b ? t_bitwise(e, FN_AND, a, b) : a ? a : b;
}

static Tensor *normalised(Eval *e, const Filter *filter, Taps taps)
{
    Tensor *weight = t_where(e, taps.counts, taps.weight, t_scalar(e, 0));
    Tensor *total = t_sum(e, weight, 1U << eval_axis(e, -2, t_rank(weight)));
    total->noise = noise_rounded(e, total->value, total->noise, filter->format,
                                 (double)filter_tap_count(filter) / 2);
    return t_may_round(e, t_div(e, weight, total));
}

// A coordinate that is NaN still gets an index that is safe to read.
static Tensor *as_index(Eval *e, Expr *place)
{
    Record *r = &e->record;
    return t_exact(
        e, MAP(r, FN_INT_MAX, MAP(r, FN_TO_INT, place, expr_int(r, DTYPE_I64)), expr_int(r, 0)),
        DTYPE_I64);
}

Taps filter_taps(Eval *e, const Filter *filter, Expr *at, Dim extent, DType dtype)
{
    Record *r = &e->record;
    double last = (double)extent - 1;
    Taps taps = {0};
    at = t_unsqueeze(e, t_exact(e, at, DTYPE_F64), 1U << MAX(at->shape.rank - 1, 0))->value;
    if (filter->edge == EDGE_MARGIN)
        taps.counts = t_exact(e, is_between(r, at, -1, last + 1), DTYPE_BOOL);
    // A narrow filter is moved inside as a whole, and a wide one tap by tap.
    bool moves = filter->edge != EDGE_ZEROS && filter->blend != BLEND_CUBIC && !is_widened(filter);
    if (moves)
        at = brought_inside(r, at, filter->edge, last);

    Expr *place = filter->blend == BLEND_NEAREST ? filter_nearest(e, filter, at)
                                                 : neighbours(r, at, filter_tap_count(filter));
    taps.index = as_index(e, brought_inside(r, place, filter->edge, last));
    bool excludes = filter->edge == EDGE_EXCLUDE && !moves;
    if (filter->edge == EDGE_ZEROS || excludes)
        taps.counts = t_exact(e, is_between(r, place, 0, last), DTYPE_BOOL);
    if (filter->blend == BLEND_NEAREST)
        return taps;

    Expr *distance =
        times(r, MAP(r, FN_ABS, MAP(r, FN_SUB, place, at)), 1 / fmax(filter->widening, 1));
    taps.weight = weight_at(e, filter, distance, dtype);
    if (is_widened(filter)) {
        Expr *radius = expr_float(r, filter->blend == BLEND_CUBIC ? 2 : 1);
        taps.counts =
            both(e, taps.counts, t_exact(e, MAP(r, FN_LESS, distance, radius), DTYPE_BOOL));
    }
    if (is_widened(filter) || excludes)
        taps.weight = normalised(e, filter, taps);
    return taps;
}

// [..., taps, coordinates] as [..., outer · inner, coordinates], when it has the outer or the
// inner.
static Tensor *spread(Eval *e, Tensor *part, Dim outer, Dim inner, bool is_outer)
{
    if (!part)
        return NULL;
    int axis = eval_axis(e, -2, t_rank(part));
    part = t_unsqueeze(e, part, 1U << (axis + is_outer));
    Shape shape = *t_shape(part);
    shape.dims[axis] = outer;
    shape.dims[axis + 1] = inner;
    return t_merge_axes(e, t_broadcast(e, part, &shape), axis, axis + 2);
}

static Taps spread_taps(Eval *e, Taps taps, Dim outer, Dim inner, bool is_outer)
{
    return (Taps){spread(e, taps.index, outer, inner, is_outer),
                  spread(e, taps.weight, outer, inner, is_outer),
                  spread(e, taps.counts, outer, inner, is_outer)};
}

Taps filter_combine(Eval *e, Taps outer, Taps inner, Dim inner_extent)
{
    Dim rows = t_dim(e, outer.index, -2), columns = t_dim(e, inner.index, -2);
    outer = spread_taps(e, outer, rows, columns, true);
    inner = spread_taps(e, inner, rows, columns, false);
    return (Taps){t_add(e, t_mul(e, outer.index, t_int(e, inner_extent)), inner.index),
                  outer.weight ? t_may_round(e, t_mul(e, outer.weight, inner.weight)) : NULL,
                  both(e, outer.counts, inner.counts)};
}
