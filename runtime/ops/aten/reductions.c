// ATen: reductions, running totals and softmax.
#include "runtime/ops/math/reductions.h"

#include "runtime/ops/aten/aten.h"
#include "runtime/ops/math/ordering.h"

// An empty list means every axis, as none does.
static Axes reduced_axes(Call *c, const Tensor *x)
{
    Ints given = call_ints(c, "dim");
    return (given.count ? eval_axes(c->e, given, MAX(t_rank(x), 1)) : ~0U) &
           axes_from(0, t_rank(x));
}

static Tensor *kept_or_dropped(Call *c, Tensor *y, Axes axes)
{
    return call_is_on(c, "keepdim") ? y : t_squeeze(c->e, y, axes);
}

// Integers are added and multiplied as i64 unless the call says otherwise.
static Tensor *terms(Eval *e, Call *c)
{
    Tensor *x = call_tensor(c, "self");
    return t_cast(e, x, call_dtype_or(c, "dtype", t_is_float(x) ? x->dtype : DTYPE_I64));
}

static Tensor *total(Eval *e, Call *c)
{
    Tensor *x = terms(e, c);
    Axes axes = reduced_axes(c, x);
    return kept_or_dropped(c, c->op->over_axes(e, x, axes), axes);
}

static Tensor *running_total(Eval *e, Call *c)
{
    Tensor *x = terms(e, c);
    Tensor *y = math_running_total(e, aten_at_least_1d(e, x),
                                   (Running){(Function)c->op->variant, call_int(c, "dim")});
    return t_reshape(e, y, t_shape(x));
}

typedef enum End { GREATEST, LEAST } End;

static Tensor *extreme_at(Eval *e, Call *c, End end)
{
    Tensor *x = call_tensor(c, "self");
    Axes axes = reduced_axes(c, x);
    if (t_count(e, x, axes) == 0)
        return eval_fail(e, "there are no elements to choose from");
    return kept_or_dropped(c, (end == LEAST ? math_least : math_greatest)(e, x, axes), axes);
}

static Tensor *both_extremes(Eval *e, Call *c)
{
    call_set_result(c, 1, extreme_at(e, c, GREATEST));
    return extreme_at(e, c, LEAST);
}

static Tensor *place_of_extreme(Eval *e, Call *c)
{
    Tensor *x = call_tensor(c, "self");
    ArgExtreme spec = {reduced_axes(c, x), .least = c->op->variant == LEAST};
    return kept_or_dropped(c, math_place_of_extreme(e, x, spec), spec.axes);
}

// Some overloads give its place too.
static Tensor *extreme(Eval *e, Call *c)
{
    if (call_wants(c, 1))
        call_set_result(c, 1, place_of_extreme(e, c));
    return extreme_at(e, c, (End)c->op->variant);
}

// Here an empty list means no axis, and bytes stay bytes.
static Tensor *quantify(Eval *e, Call *c)
{
    Tensor *x = call_tensor(c, "self");
    Axes axes = call_arg(c, "dim") && !call_length(c, "dim") ? 0 : reduced_axes(c, x);
    Tensor *y = c->op->over_axes(e, x, axes);
    return kept_or_dropped(c, x->dtype == DTYPE_U8 ? t_cast(e, y, DTYPE_U8) : y, axes);
}

static Tensor *count_nonzero(Eval *e, Call *c)
{
    Tensor *x = call_tensor(c, "self");
    Axes axes = reduced_axes(c, x);
    return t_squeeze(e, math_count_nonzero(e, x, axes), axes);
}

typedef enum Spread { VARIANCE, DEVIATION } Spread;

static Tensor *spread(Eval *e, Call *c)
{
    Tensor *x = call_tensor(c, "self");
    Axes axes = reduced_axes(c, x);
    double correction = call_float_or(c, "correction unbiased", 1);
    Tensor *y = math_variance(e, x, axes, correction);
    if (call_wants(c, 1))
        call_set_result(c, 1, kept_or_dropped(c, t_mean(e, x, axes), axes));
    return kept_or_dropped(c, c->op->variant == DEVIATION ? t_apply(e, FN_SQRT, y) : y, axes);
}

static Tensor *vector_norm(Eval *e, Call *c)
{
    Tensor *x = terms(e, c);
    Axes axes = reduced_axes(c, x);
    double order = call_float_or(c, "ord p", 2);
    return kept_or_dropped(c, math_vector_norm(e, x, axes, order), axes);
}

static Tensor *log_sum_exp(Eval *e, Call *c)
{
    Tensor *x = aten_as_float(e, call_tensor(c, "self"));
    Axes axes = reduced_axes(c, x);
    return kept_or_dropped(c, math_log_sum_exp(e, x, axes), axes);
}

static Tensor *logits(Eval *e, Call *c)
{
    Tensor *x = call_tensor(c, "self");
    DType usual = call_is_on(c, "half_to_float") ? DTYPE_F32 : x->dtype;
    return t_cast(e, x, call_dtype_or(c, "dtype", usual));
}

// The variant says whether a row that is all masked gives zeros.
static Tensor *softmax(Eval *e, Call *c)
{
    Tensor *x = logits(e, c);
    return math_softmax(e, x, (Softmax){1U << aten_axis(c, "dim", x), c->op->variant});
}

static Tensor *log_softmax(Eval *e, Call *c)
{
    Tensor *x = logits(e, c);
    return math_log_softmax(e, x, reduced_axes(c, x));
}

enum { MAX_DIFFERENCES = 1024 };

static Tensor *diff(Eval *e, Call *c)
{
    Tensor *parts[3], *given[] = {call_optional(c, "prepend"), call_tensor(c, "self"),
                                  call_optional(c, "append")};
    Dim order = call_int(c, "n"), axis = call_int(c, "dim");
    if (order < 0 || order > MAX_DIFFERENCES)
        return eval_unsupported(e, "differences of order %lld are not supported", (long long)order);
    if (order == 0)
        return given[1];
    int count = 0;
    for (size_t i = 0; i < COUNT_OF(given); i++)
        if (given[i])
            parts[count++] = given[i];
    Tensor *x = t_concat(e, aten_unified(e, (Tensors){count, parts}).items, count, axis);
    for (Dim i = 0; i < order && !eval_failed(e); i++) {
        Tensor *later = math_slice(e, x, axis, 1, INT64_MAX, 1),
               *earlier = math_slice(e, x, axis, 0, -1, 1);
        x = t_finish(e, x->dtype == DTYPE_BOOL ? t_bitwise(e, FN_XOR, later, earlier)
                                               : t_sub(e, later, earlier));
    }
    return x;
}

const Operator ATEN_REDUCTIONS[] = {
    {"sum sum.dim_IntList", total, .over_axes = math_sum},
    {"mean mean.dim", total, .over_axes = math_mean},
    {"prod prod.dim_int", total, .over_axes = t_product},
    {"cumsum", running_total, FN_ADD},
    {"cumprod", running_total, FN_MUL},
    {"amax max max.dim", extreme, GREATEST},
    {"amin min min.dim", extreme, LEAST},
    {"aminmax", both_extremes},
    {"argmax", place_of_extreme, GREATEST},
    {"argmin", place_of_extreme, LEAST},
    {"any any.dim any.dims", quantify, .over_axes = math_any},
    {"all all.dim all.dims", quantify, .over_axes = math_all},
    {"count_nonzero count_nonzero.dim_IntList", count_nonzero},
    {"var var.dim var.correction var_mean var_mean.dim var_mean.correction", spread, VARIANCE},
    {"std std.dim std.correction std_mean std_mean.dim std_mean.correction", spread, DEVIATION},
    {"linalg_vector_norm norm.Scalar norm.ScalarOpt_dim norm.ScalarOpt_dtype "
     "norm.ScalarOpt_dim_dtype",
     vector_norm},
    {"logsumexp", log_sum_exp},
    {"softmax.int _softmax", softmax},
    {"_safe_softmax", softmax, true},
    {"log_softmax.int _log_softmax", log_softmax},
    {"diff", diff},
    {0},
};
