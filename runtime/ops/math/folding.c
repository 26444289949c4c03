// A transposed convolution is a matmul that gives columns, and then a fold. So it multiplies by no
// zeros, however long its stride.
#include "runtime/ops/math/folding.h"

#include "runtime/ops/math/math.h"
#include "runtime/tensor/noise.h"

Tensor *math_unfold(Eval *e, Tensor *x, Windows spec)
{
    Tensor *patches = math_taps_first(e, math_windows(e, x, &spec, 0), spec.rank);
    patches = t_merge_axes(e, patches, FIRST_SPATIAL + spec.rank, t_rank(patches));
    return t_merge_axes(e, patches, 1, FIRST_SPATIAL + spec.rank);
}

static int64_t common_divisor(int64_t a, int64_t b)
{
    return b ? common_divisor(b, a % b) : a;
}

// The most windows that share an element.
static Dim overlap_of(const Windows *spec)
{
    Dim overlap = 1;
    for (const WindowAxis *axis = spec->axes; axis < spec->axes + spec->rank; axis++) {
        int64_t period = axis->stride / common_divisor(axis->stride, axis->dilation);
        overlap *= (axis->size + period - 1) / period;
    }
    return overlap;
}

// A sum of at most `overlap` terms in each place.
static Tensor *add_into(Eval *e, const Shape *shape, Tensor *places, Tensor *terms, Dim overlap)
{
    Record *r = &e->record;
    Tensor *zeros = t_full(e, terms->dtype, shape, 0);
    places = t_broadcast(e, places, t_shape(terms));
    if (!t_is_float(terms))
        return t_scatter(e, zeros, places, terms, -1, FN_ADD);
    int last = shape->rank - 1;
    Expr *total = expr_scatter(r, zeros->value, places->value, terms->value, last, FN_ADD);
    if (!eval_has_budget(e))
        return t_result(e, terms->dtype, total, NULL);

    Format format = eval_partial_format(e, terms->dtype);
    double roundings = (double)(overlap - 1) / 2;
    Expr *carried = noise_rounded(e, terms->value, t_noise(e, terms), format, roundings);
    carried = expr_scatter(r, zeros->value, places->value, carried, last, FN_ADD);
    return t_result(e, terms->dtype, total, noise_rounded(e, total, carried, format, roundings));
}

// Cuts the padding from each axis, or adds zeros where it is negative.
static Tensor *without_padding(Eval *e, Tensor *x, const Windows *spec)
{
    Symbols *s = e->record.symbols;
    for (int i = 0; i < spec->rank; i++) {
        int axis = FIRST_SPATIAL + i;
        Dim before = spec->axes[i].before, after = spec->axes[i].after;
        Dim size = dim_sub(s, t_dim(e, x, axis), dim_add(s, before, after));
        if (dim_is_known(after) && after < 0)
            x = math_pad(e, x, axis, 0, dim_sub(s, 0, after), 0);
        x = t_slice(e, x, axis, before, size, 1);
    }
    return x;
}

static Windows unpadded(Windows spec)
{
    for (int i = 0; i < spec.rank; i++)
        spec.axes[i].before = spec.axes[i].after = 0;
    return spec;
}

// `plane` is [1, 1, spatial...], with its padding.
static Tensor *fold_into(Eval *e, Tensor *columns, Shape plane, const Windows *spec)
{
    Symbols *s = e->record.symbols;
    Tensor *places = math_unfold(e, t_iota(e, &plane), unpadded(*spec));
    Dim taps = t_dim(e, places, 1), channels = dim_div(s, t_dim(e, columns, 1), taps);
    if (eval_failed(e) || t_rank(columns) != 3 ||
        dims_conflict(t_dim(e, columns, 2), t_dim(e, places, 2)))
        return eval_fail(e, "its columns are not one for each window");
    Shape rows = {3,
                  {t_dim(e, columns, 0), channels, record_span(&e->record, &plane, 0, plane.rank)}};
    plane.dims[0] = rows.dims[0];
    plane.dims[1] = rows.dims[1];
    Tensor *terms = t_merge_axes(e, t_split_axis(e, columns, 1, channels, taps), 2, 4);
    Tensor *sums = e->rules.mode == MODE_SHAPES
                       ? t_unknown(e, columns->dtype, &rows)
                       : add_into(e, &rows, t_merge_axes(e, places, 0, 3), terms, overlap_of(spec));
    return without_padding(e, t_reshape(e, sums, &plane), spec);
}

Tensor *math_fold(Eval *e, Tensor *columns, Ints sizes, Windows spec)
{
    Symbols *s = e->record.symbols;
    if (sizes.count != spec.rank || !math_windows_are_valid(e, &spec))
        return eval_fail(e, "it has %d sizes for windows of rank %d", sizes.count, spec.rank);
    Shape plane = {FIRST_SPATIAL, {1, 1}};
    for (int i = 0; i < spec.rank; i++)
        shape_append(
            &plane, dim_add(s, sizes.items[i], dim_add(s, spec.axes[i].before, spec.axes[i].after)),
            &e->record.error);
    return fold_into(e, columns, plane, &spec);
}

Dim math_covered_length(Eval *e, const WindowAxis *axis, Dim count)
{
    Symbols *s = e->record.symbols;
    return dim_add(s, dim_mul(s, dim_sub(s, count, 1), axis->stride), math_window_reach(e, axis));
}

// `filters` is [groups, outputs of a group, taps, inputs of a group], and the result is
// [batch, groups, outputs of a group, spatial...].
static Tensor *spread_by_filters(Eval *e, Tensor *x, Tensor *filters, const Windows *spec)
{
    Shape plane = {FIRST_SPATIAL + spec->rank, {1, 1}};
    for (int i = 0; i < spec->rank; i++)
        plane.dims[FIRST_SPATIAL + i] =
            math_covered_length(e, &spec->axes[i], t_dim(e, x, FIRST_SPATIAL + i));
    Dim depth = t_dim(e, filters, 3);
    Tensor *inputs =
        t_split_axis(e, t_merge_axes(e, x, FIRST_SPATIAL, t_rank(x)), 1, spec->groups, depth);
    Tensor *columns = t_may_round(e, t_matmul(e, t_merge_axes(e, filters, 1, 3), inputs));
    // A direct kernel has one long sum, in which each column's part is rounded with the others'
    // too.
    Dim others = eval_has_budget(e) && !eval_failed(e) ? depth * (overlap_of(spec) - 1) / 2 : 0;
    columns = t_sum_start(e, t_merge_axes(e, columns, 1, 3), others);
    Tensor *y = t_sum_start(e, fold_into(e, columns, plane, spec), others);
    return t_split_axis(e, y, 1, spec->groups, t_dim(e, filters, 1));
}

static Tensor *spread_in_blocks(Eval *e, Tensor *x, Tensor *filters, const Windows *spec)
{
    Symbols *s = e->record.symbols;
    Dim outputs = t_dim(e, filters, 1);
    Dim cost = dim_mul(s, t_count(e, x, ~(1U << 1)), t_count(e, filters, 1U << 0 | 1U << 2));
    Dim block = math_block_rows(e, outputs, cost);
    if (block == outputs)
        return spread_by_filters(e, x, filters, spec);
    VEC(Tensor *) blocks = {0};
    for (Dim first = 0; first < outputs && !eval_failed(e); first += block) {
        Tensor *some = t_slice(e, filters, 1, first, MIN(block, outputs - first), 1);
        PUSH(&e->record.arena, blocks, t_settle(e, spread_by_filters(e, x, some, spec)));
    }
    return t_concat(e, blocks.items, (int)blocks.count, 2);
}

Tensor *math_transposed_convolution(Eval *e, Tensor *x, Tensor *weight, Tensor *bias, Windows spec)
{
    eval_invoke(e, (LoweringCall){LOWERING_CONVOLUTION, &spec, {&x, &weight}});
    Windows plain = unpadded(spec);
    Dim inputs = t_dim(e, weight, 0);
    if (!math_windows_are_valid(e, &plain) || t_rank(x) != FIRST_SPATIAL + spec.rank ||
        t_rank(weight) != t_rank(x) || spec.groups < 1 || dims_conflict(inputs, t_dim(e, x, 1)))
        return eval_fail(e, "its weight and groups do not fit the channels of its input");
    Dim depth = dim_div(e->record.symbols, inputs, spec.groups);
    Tensor *filters = t_split_axis(e, t_merge_axes(e, weight, FIRST_SPATIAL, t_rank(weight)), 0,
                                   spec.groups, depth);
    filters = t_permute(e, filters, (Ints){4, (Dim[]){0, 2, 3, 1}});
    Tensor *y = t_merge_axes(e, spread_in_blocks(e, x, filters, &spec), 1, 3);
    if (!bias || eval_failed(e))
        return y;
    bias = t_sum_start(e, math_bias(e, bias), eval_has_budget(e) ? depth * overlap_of(&spec) : 0);
    return t_add(e, t_may_round(e, y), math_per_channel(e, bias, y));
}
