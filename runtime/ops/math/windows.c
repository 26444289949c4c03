// Sliding windows are a view, so a convolution is a matmul, and needs no kernel or noise rule of
// its own.
#include "runtime/ops/math/math.h"

// How one axis is covered.
typedef struct Cover {
    Dim count;
    Dim overhang; // of the last window, past the padding
} Cover;

Dim math_window_reach(Eval *e, const WindowAxis *axis)
{
    Symbols *s = e->record.symbols;
    return dim_add(s, dim_mul(s, dim_sub(s, axis->size, 1), axis->dilation), 1);
}

static bool is_amount(Dim dim, Dim least)
{
    return !dim_is_known(dim) || (dim >= least && dim <= MAX_ELEMENTS);
}

bool math_windows_are_valid(Eval *e, const Windows *spec)
{
    for (const WindowAxis *axis = spec->axes; axis < spec->axes + spec->rank; axis++)
        if (!is_amount(axis->size, 1) || axis->stride < 1 || axis->stride > INT32_MAX ||
            axis->dilation < 1 || axis->dilation > INT32_MAX || !is_amount(axis->before, 0) ||
            !is_amount(axis->after, 0))
            eval_fail(e, "a window's size, stride, dilation or padding is out of range");
    return !eval_failed(e);
}

static bool check_windows(Eval *e, const Tensor *x, const Windows *spec)
{
    if (t_rank(x) != FIRST_SPATIAL + spec->rank)
        eval_fail(e, "windows of rank %d do not fit an input of rank %d", spec->rank, t_rank(x));
    return math_windows_are_valid(e, spec);
}

void math_pad_to_same(Eval *e, WindowAxis *axis, Dim extent)
{
    Symbols *s = e->record.symbols;
    Dim last_start = dim_mul(s, dim_sub(s, dim_ceil_div(s, extent, axis->stride), 1), axis->stride);
    Dim total = dim_sub(s, dim_add(s, last_start, math_window_reach(e, axis)), extent);
    total = dim_is_known(total) ? MAX(total, 0) : total;
    axis->before = dim_div(s, total, 2);
    axis->after = dim_sub(s, total, axis->before);
}

static Cover cover_axis(Eval *e, Dim extent, const WindowAxis *axis, bool ceil)
{
    Symbols *s = e->record.symbols;
    Dim start_limit = dim_add(s, extent, axis->before);
    Dim slack = dim_sub(s, dim_add(s, start_limit, axis->after), math_window_reach(e, axis));
    Dim last = (ceil ? dim_ceil_div : dim_div)(s, slack, axis->stride);
    if (!dim_is_known(last) || !dim_is_known(slack))
        return (Cover){dim_add(s, last, 1), ceil ? DIM_UNKNOWN : 0};
    if (last < 0)
        eval_fail(e, "its window is larger than its padded input");
    else if (ceil && last * axis->stride >= start_limit) // no window starts in the trailing padding
        last--;
    return eval_failed(e) ? (Cover){0} : (Cover){last + 1, MAX(0, last * axis->stride - slack)};
}

// [batch, channels, windows..., taps...], as a view of `*x`, which this pads.
static Tensor *windows_of(Eval *e, Tensor **x, const Windows *spec, double padding, double overhang)
{
    if (!check_windows(e, *x, spec))
        return *x;
    Cover covers[MAX_RANK] = {0};
    const WindowAxis *axes = spec->axes;
    for (int i = 0; i < spec->rank; i++) {
        covers[i] = cover_axis(e, t_dim(e, *x, FIRST_SPATIAL + i), &axes[i], spec->ceil);
        *x = math_pad(e, *x, FIRST_SPATIAL + i, axes[i].before, axes[i].after, padding);
    }
    // Last, since what overhangs one axis is outside even where it meets another's padding.
    for (int i = 0; i < spec->rank; i++)
        *x = math_pad(e, *x, FIRST_SPATIAL + i, 0, covers[i].overhang, overhang);
    Tensor *windows = *x;
    for (int i = 0; i < spec->rank; i++)
        windows = t_windows(e, windows, FIRST_SPATIAL + i, covers[i].count, axes[i].stride,
                            axes[i].size, axes[i].dilation);
    return windows;
}

Tensor *math_windows(Eval *e, Tensor *x, const Windows *spec, double padding)
{
    return windows_of(e, &x, spec, padding, padding);
}

Tensor *math_windows_counted(Eval *e, const Tensor *x, const Windows *spec)
{
    Shape plane = *t_shape(x);
    plane.dims[0] = plane.dims[1] = 1;
    Tensor *ones = t_full(e, DTYPE_I64, &plane, 1);
    return windows_of(e, &ones, spec, spec->counts_padding, 0);
}

Tensor *math_taps_first(Eval *e, Tensor *windows, int rank)
{
    Dim order[MAX_RANK] = {0, 1};
    for (int i = 0; i < rank && !eval_failed(e); i++) {
        order[FIRST_SPATIAL + i] = FIRST_SPATIAL + rank + i;
        order[FIRST_SPATIAL + rank + i] = FIRST_SPATIAL + i;
    }
    return t_permute(e, windows, (Ints){t_rank(windows), order});
}

// `filters` is [groups, outputs of a group, taps].
static Tensor *convolve_windows(Eval *e, Tensor *windows, Tensor *filters, int rank)
{
    Shape result = *t_shape(windows);
    result.rank = FIRST_SPATIAL + rank;
    result.dims[1] = dim_mul(e->record.symbols, t_dim(e, filters, 0), t_dim(e, filters, 1));
    Shape matrix = {4,
                    {result.dims[0], t_dim(e, filters, 0), t_dim(e, filters, 2),
                     record_span(&e->record, &result, FIRST_SPATIAL, result.rank)}};
    Tensor *patches = t_reshape(e, math_taps_first(e, windows, rank), &matrix);
    return t_reshape(e, math_sum_of_products(e, filters, patches), &result);
}

Tensor *math_convolution(Eval *e, Tensor *x, Tensor *weight, Tensor *bias, Windows spec)
{
    Symbols *s = e->record.symbols;
    eval_invoke(e, (LoweringCall){LOWERING_CONVOLUTION, &spec, {&x, &weight}});
    Dim outputs = t_dim(e, weight, 0), groups = spec.groups;
    if (!check_windows(e, x, &spec) || t_rank(weight) != t_rank(x) || groups < 1 ||
        dims_conflict(dim_mul(s, t_dim(e, weight, 1), groups), t_dim(e, x, 1)))
        return eval_fail(e, "its weight and groups do not fit the channels of its input");
    Tensor *filters = t_split_axis(e, t_merge_axes(e, weight, 1, t_rank(weight)), 0, groups,
                                   dim_div(s, outputs, groups));

    Tensor *windows = windows_of(e, &x, &spec, 0, 0), *y = NULL;
    Dim rows = t_dim(e, windows, FIRST_SPATIAL);
    Dim block = math_block_rows(e, rows, t_count(e, windows, ~(1U << FIRST_SPATIAL)));
    if (block == rows || e->is_lazy) {
        y = convolve_windows(e, windows, filters, spec.rank);
    } else {
        t_settle(e, x);
        VEC(Tensor *) blocks = {0};
        for (Dim first = 0; first < rows && !eval_failed(e); first += block) {
            Tensor *some = t_slice(e, windows, FIRST_SPATIAL, first, MIN(block, rows - first), 1);
            PUSH(&e->record.arena, blocks,
                 t_settle(e, convolve_windows(e, some, filters, spec.rank)));
        }
        y = t_concat(e, blocks.items, (int)blocks.count, FIRST_SPATIAL);
    }
    if (!bias)
        return y;
    bias = math_start_of_sum(e, math_bias(e, bias), t_dim(e, filters, -1));
    return t_add(e, t_may_round(e, y), math_per_channel(e, bias, y));
}
