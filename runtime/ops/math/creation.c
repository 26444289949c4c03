// Ranges are where kernels differ: in how they count the length, and in how they step.
#include "runtime/ops/math/creation.h"

#include "runtime/tensor/noise.h"

Tensor *math_undefined(Eval *e, DType dtype, const Shape *shape)
{
    Tensor *zeros = t_full(e, dtype, shape, 0);
    return t_with(e, zeros, zeros->value,
                  eval_has_budget(e) ? expr_float(&e->record, INFINITY) : NULL);
}

Tensor *math_places(Eval *e, int rank, int axis, Dim extent)
{
    Shape shape = {0};
    for (int i = 0; i < rank; i++)
        shape_append(&shape, i == axis ? extent : 1, &e->record.error);
    return t_iota(e, &shape);
}

Tensor *math_diagonal_offsets(Eval *e, Dim rows, Dim columns)
{
    return t_sub(e, math_places(e, 2, 1, columns), math_places(e, 2, 0, rows));
}

Tensor *math_one_hot(Eval *e, Tensor *indices, Dim depth, int64_t axis)
{
    int rank = t_rank(indices) + 1, along = eval_axis(e, axis, rank);
    return t_equal(e, t_unsqueeze(e, indices, 1U << along), math_places(e, rank, along, depth));
}

Dim math_range_length(Eval *e, Dim start, Dim end, Dim step)
{
    Symbols *s = e->record.symbols;
    if (step == 0)
        eval_fail(e, "the step of a range is 0");
    Dim length = dim_is_known(step) && step < 0
                     ? dim_ceil_div(s, dim_sub(s, start, end), dim_mul(s, -1, step))
                     : dim_ceil_div(s, dim_sub(s, end, start), step);
    return dim_is_known(length) ? MAX(length, 0) : length;
}

static Dim read_int(Eval *e, Tensor *scalar)
{
    Ints ints = t_read_ints(e, scalar);
    return ints.count ? ints.items[0] : 1;
}

static bool is_noisy(Eval *e, const Tensor *scalar)
{
    return scalar->noise && t_read_double(e, t_exact(e, scalar->noise, DTYPE_F64), 0) != 0;
}

// A kernel may round the span, the quotient, both or neither, and the length must not depend on it.
static Dim fractional_length(Eval *e, Tensor *start, Tensor *end, Tensor *step)
{
    double span = t_read_double(e, end, 0) - t_read_double(e, start, 0),
           stride = t_read_double(e, step, 0);
    double quotient = round_to_float(span, step->dtype) / stride, length = fmax(ceil(quotient), 0);
    if (stride == 0 || isnan(quotient) || length > (double)MAX_ELEMENTS)
        eval_fail(e, "its range has no end, or is too long");
    else if (is_noisy(e, start) || is_noisy(e, end) || is_noisy(e, step))
        t_require_certain(e, t_round_whole(e, FN_CEIL, t_div(e, t_sub(e, end, start), step)),
                          "its length");
    else if (eval_has_budget(e) && length > 0 &&
             (ceil(span / stride) != length ||
              ceil(round_to_float(quotient, step->dtype)) != length))
        eval_undetermined(e, "its length depends on a tie");
    return eval_failed(e) ? 0 : (Dim)length;
}

static bool is_small_and_whole(Eval *e, Tensor *scalar)
{
    double value = t_read_double(e, scalar, 0);
    return value == rint(value) && fabs(value) * format_unit(format_of(scalar->dtype)) <= 1;
}

// Each element is the one before it plus the step, rounded.
static Tensor *by_adding_steps(Eval *e, Tensor *range, Tensor *start, Tensor *step)
{
    Cell *cells = NULL;
    Tensor *added = t_on_host(e, range->dtype, t_shape(range), &cells);
    double next = t_read_double(e, start, 0), stride = t_read_double(e, step, 0);
    for (Dim i = 0, count = cells ? t_dim(e, range, 0) : 0; i < count; i++) {
        cells[i].f = next;
        next = round_to_float(next + stride, range->dtype);
    }
    return t_with(e, range, added->value, range->noise);
}

Tensor *math_range(Eval *e, Tensor *start, Tensor *end, Tensor *step)
{
    DType dtype = start->dtype;
    if (!t_is_float(start)) {
        Dim length = math_range_length(e, read_int(e, start), read_int(e, end), read_int(e, step));
        return t_add(e, t_mul(e, t_cast(e, math_places(e, 1, 0, length), dtype), step), start);
    }
    View elements;
    if (!t_fetch(e, start, &elements) || !t_fetch(e, end, &elements) ||
        !t_fetch(e, step, &elements))
        return t_unknown(e, dtype, &(Shape){1, {DIM_UNKNOWN}});
    Tensor *index = math_places(e, 1, 0, fractional_length(e, start, end, step));
    Tensor *offset = t_mul(e, t_treat_as(e, index, dtype), step);
    // These add up exactly, which a comparison of positions relies on.
    if (is_small_and_whole(e, start) && is_small_and_whole(e, end) && is_small_and_whole(e, step))
        return t_add(e, offset, start);
    // A vectorised kernel stores the first element of each vector, and counts on from that.
    Tensor *range = t_may_round(e, t_add(e, t_may_round(e, offset), start));
    return eval_has_term(e, TERM_ADDED_STEPS) ? by_adding_steps(e, range, start, step) : range;
}

// PyTorch keeps every intermediate of this in the dtype.
static Tensor *steps_away(Eval *e, Tensor *origin, Tensor *step, Tensor *count)
{
    Tensor *times = t_may_round(e, t_treat_as(e, count, origin->dtype));
    return t_add(e, origin, t_may_round(e, t_mul(e, times, step)));
}

Tensor *math_linspace(Eval *e, Tensor *start, Tensor *end, Dim count)
{
    Symbols *s = e->record.symbols;
    if (count == 1)
        return t_reshape(e, start, &(Shape){1, {1}});
    Tensor *index = math_places(e, 1, 0, count), *last = t_int(e, dim_sub(s, count, 1));
    Tensor *gaps = t_may_round(e, t_treat_as(e, last, start->dtype));
    Tensor *step = t_may_round(e, t_div(e, t_may_round(e, t_sub(e, end, start)), gaps));
    return t_where(e, t_less(e, index, t_int(e, dim_div(s, count, 2))),
                   steps_away(e, start, step, index),
                   steps_away(e, end, step, t_sub(e, index, last)));
}
