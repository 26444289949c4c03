// A norm is its moments and then one formula, which each kind of norm shares.
#include "runtime/ops/math/math.h"
#include "runtime/tensor/noise.h"

// An engine may make one pass, until cancellation costs it more than this share.
#define ONE_PASS_ALLOWANCE (1.0 / 256)

Expr *math_one_pass_noise(Eval *e, const Tensor *x, Axes axes)
{
    Tensor *exact = t_without_noise(e, x), *mean = t_mean(e, exact, axes);
    return t_sub(e, t_mean(e, t_mul(e, exact, exact), axes), t_mul(e, mean, mean))->noise;
}

Moments math_moments(Eval *e, Tensor *x, Axes axes)
{
    Record *r = &e->record;
    Tensor *mean = t_mean(e, x, axes), *offset = t_sub(e, x, mean);
    Tensor *variance = t_mean(e, t_mul(e, offset, offset), axes);
    if (!eval_has_budget(e) || !t_is_float(x) || !eval_has_term(e, TERM_ONE_PASS))
        return (Moments){mean, variance};

    Expr *cap = MAP(r, FN_SCALE_NOISE, variance->value,
                    expr_float(r, ONE_PASS_ALLOWANCE * ONE_PASS_ALLOWANCE));
    Expr *noise =
        noise_add(e, variance->noise, MAP(r, FN_MIN, math_one_pass_noise(e, x, axes), cap));
    return (Moments){mean, t_with(e, variance, variance->value, noise)};
}

Moments math_moments_about_zero(Eval *e, Tensor *x, Axes axes)
{
    return (Moments){NULL, t_mean(e, t_mul(e, x, x), axes)};
}

Tensor *math_inverse_deviation(Eval *e, Moments moments, double epsilon)
{
    return t_apply(e, FN_RSQRT, t_add(e, moments.variance, t_scalar(e, epsilon)));
}

// Kernels often work out x·scale - mean·scale, and so round both before they cancel.
static Tensor *centred(Eval *e, Tensor *x, Tensor *mean)
{
    mean = t_treat_as(e, mean, x->dtype);
    Expr *noise = noise_rounded(e, mean->value, mean->noise, rules_working(&e->rules, x->dtype), 3);
    return t_sub(e, x, t_with(e, mean, mean->value, noise));
}

// A kernel may keep the statistics in 16 bits, as PyTorch's group norm on CUDA does.
static Tensor *standardised(Eval *e, Tensor *x, Moments moments, double epsilon)
{
    Format stored = rules_storage(&e->rules, x->dtype);
    bool stores_variance = eval_keeps_narrow(e, x->dtype, TERM_STORED_VARIANCE);
    bool stores_deviation = eval_keeps_narrow(e, x->dtype, TERM_STORED_DEVIATION);
    if (moments.mean && (stores_variance || stores_deviation))
        moments.mean = t_really_round(e, moments.mean, stored);
    if (stores_variance)
        moments.variance = t_really_round(e, moments.variance, stored);
    Tensor *scale = t_treat_as(e, math_inverse_deviation(e, moments, epsilon), x->dtype);
    return t_mul(e, moments.mean ? centred(e, x, moments.mean) : x,
                 stores_deviation ? t_really_round(e, scale, stored) : scale);
}

Tensor *math_normalise(Eval *e, Tensor *x, Moments moments, Tensor *gain, Tensor *bias, Norm spec)
{
    eval_invoke(e, (LoweringCall){
                       LOWERING_NORM, &spec, {&x, &moments.mean, &moments.variance, &gain, &bias}});
    Tensor *y = standardised(e, x, moments, spec.epsilon);
    if (gain)
        y = t_mul(e, spec.stores_normalised ? t_may_round(e, y) : y, t_treat_as(e, gain, x->dtype));
    if (bias)
        y = t_add(e, spec.stores_normalised ? t_may_round(e, y) : y,
                  t_treat_as(e, math_bias(e, bias), x->dtype));
    if (shapes_conflict(t_shape(y), t_shape(x)))
        return eval_fail(e,
                         "its gain, bias or statistics do not have the shape that its input needs");
    return y;
}

Tensor *math_per_channel(Eval *e, Tensor *vector, const Tensor *like)
{
    if (!vector)
        return NULL;
    if (t_rank(vector) == 0 || dims_conflict(t_dim(e, vector, 0), t_dim(e, like, 1)))
        return eval_fail(e, "a parameter of shape %s is given for %lld channels",
                         shape_text(&e->record.arena, e->record.symbols, t_shape(vector)),
                         (long long)t_dim(e, like, 1));
    return t_unsqueeze(e, vector, axes_from(t_rank(vector), MAX(t_rank(like) - 1, t_rank(vector))));
}

// To go with [batch, groups, channels of a group, positions].
static Tensor *per_grouped_channel(Eval *e, Tensor *vector, const Tensor *grouped)
{
    return vector
               ? t_reshape(e, vector, &(Shape){3, {t_dim(e, grouped, 1), t_dim(e, grouped, 2), 1}})
               : NULL;
}

Tensor *math_group_norm(Eval *e, Tensor *x, Dim groups, Tensor *gain, Tensor *bias, Norm spec,
                        Moments *moments)
{
    Dim channels = t_dim(e, x, 1);
    if (dim_is_known(groups) && (groups < 1 || (dim_is_known(channels) && channels % groups)))
        eval_fail(e, "its channels do not make %lld equal groups", (long long)groups);
    Tensor *grouped = t_split_axis(e, t_merge_axes(e, x, 2, t_rank(x)), 1, groups,
                                   dim_div(e->record.symbols, channels, groups));
    spec.axes = axes_from(2, 4);
    Moments found = math_moments(e, grouped, spec.axes);
    if (moments)
        *moments =
            (Moments){t_squeeze(e, found.mean, spec.axes), t_squeeze(e, found.variance, spec.axes)};
    Tensor *y = math_normalise(e, grouped, found, per_grouped_channel(e, gain, grouped),
                               per_grouped_channel(e, bias, grouped), spec);
    return t_reshape(e, y, t_shape(x));
}

Tensor *math_standardise(Eval *e, Tensor *x, Norm spec)
{
    Moments moments = math_moments(e, x, spec.axes);
    Tensor *deviation = t_may_round(e, t_apply(e, FN_SQRT, t_may_round(e, moments.variance)));
    return t_div(e, t_may_round(e, centred(e, x, t_may_round(e, moments.mean))),
                 t_add(e, deviation, t_scalar(e, spec.epsilon)));
}

Tensor *math_length(Eval *e, Tensor *x, Axes axes, int power)
{
    return power == 1 ? t_sum(e, t_abs(e, x), axes)
                      : t_apply(e, FN_SQRT, t_sum(e, t_mul(e, x, x), axes));
}

Tensor *math_unit_length(Eval *e, Tensor *x, Axes axes, int power)
{
    Tensor *length = t_may_round(e, math_length(e, x, axes, power));
    Tensor *is_zero = t_equal(e, t_without_noise(e, length), t_int(e, 0));
    return t_div(e, x, t_where(e, is_zero, t_int(e, 1), length));
}

// ONNX Runtime slides one total along the last axis, adding a term and dropping one at each step.
// The total then keeps the roundings of all the earlier steps, and any NaN.
static Tensor *as_sliding_total(Eval *e, Tensor *total)
{
    Expr *step = NULL;
    if (e->rules.spreads_non_finite)
        step = noise_only_undecided(e, total->value);
    else if (eval_has_term(e, TERM_SLIDING_TOTAL))
        step = noise_rounded(e, total->value, NULL, rules_working(&e->rules, total->dtype), 2);
    return t_plus_noise(e, total, expr_running_sum(&e->record, step));
}

Tensor *math_local_response_norm(Eval *e, Tensor *x, LocalResponse spec)
{
    if (spec.size < 1 || spec.size > INT32_MAX)
        return eval_fail(e, "its size must be positive, and not huge");
    x = t_transpose(e, x, 1, -1);
    Dim channels = t_dim(e, x, -1), before = (spec.size - 1) / 2, after = spec.size / 2;
    if (dim_is_known(channels)) { // further out there is only padding
        before = MIN(before, channels);
        after = MIN(after, channels);
    }
    Tensor *squares = math_pad(e, t_mul(e, x, x), -1, before, after, 0);
    Tensor *windows = t_windows(e, squares, -1, channels, 1, before + 1 + after, 1);
    Tensor *sums = t_reshape(e, t_sum(e, windows, 1U << t_rank(x)), t_shape(x));
    Tensor *base = t_add(e, t_mul(e, sums, t_scalar(e, spec.alpha / (double)spec.size)),
                         t_scalar(e, spec.bias));
    Tensor *factor = t_pow(e, t_may_round(e, as_sliding_total(e, base)), t_scalar(e, -spec.beta));
    return t_transpose(e, t_mul(e, x, factor), 1, -1);
}

Tensor *math_statistic(Eval *e, Tensor *value, DType stored, DType dtype)
{
    return t_treat_as(e, stored == dtype ? value : t_may_round(e, t_treat_as(e, value, stored)),
                      dtype);
}
