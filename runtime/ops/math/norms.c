#include "runtime/ops/math/math.h"
#include "runtime/tensor/noise.h"

// A kernel may take the variance in one pass, until cancellation costs it more than this share.
#define ONE_PASS_ALLOWANCE (1.0 / 256)

Moments math_moments(Eval *e, Tensor *x, Axes axes)
{
    Record *r = &e->record;
    Tensor *mean = t_mean(e, x, axes), *centred = t_sub(e, x, mean);
    Tensor *variance = t_mean(e, t_mul(e, centred, centred), axes);
    if (!eval_has_budget(e) || !t_is_float(x))
        return (Moments){mean, variance};

    Tensor *exact = t_without_noise(e, x), *exact_mean = t_mean(e, exact, axes);
    Tensor *one_pass =
        t_sub(e, t_mean(e, t_mul(e, exact, exact), axes), t_mul(e, exact_mean, exact_mean));
    Expr *cap = MAP(r, FN_SCALE_NOISE, variance->value,
                    expr_float(r, ONE_PASS_ALLOWANCE * ONE_PASS_ALLOWANCE));
    Expr *noise = noise_add(e, variance->noise, MAP(r, FN_MIN, one_pass->noise, cap));
    return (Moments){mean, t_with(e, variance, variance->value, noise)};
}

Tensor *math_inverse_deviation(Eval *e, Moments moments, double epsilon)
{
    return t_apply(e, FN_RSQRT, t_add(e, moments.variance, t_scalar(e, epsilon)));
}

Tensor *math_normalise(Eval *e, Tensor *x, Moments moments, Tensor *gain, Tensor *bias, Norm spec)
{
    eval_note(e, LOWERING_NORM, &spec, sizeof spec);
    // Kernels often work out x·scale - mean·scale, and so round both before they cancel.
    Tensor *mean = t_treat_as(e, moments.mean, x->dtype);
    mean =
        t_with(e, mean, mean->value,
               noise_rounded(e, mean->value, mean->noise, rules_working(&e->rules, x->dtype), 3));
    Tensor *y = t_mul(e, t_sub(e, x, mean),
                      t_treat_as(e, math_inverse_deviation(e, moments, spec.epsilon), x->dtype));
    if (gain)
        y = t_mul(e, spec.stores_normalised ? t_may_round(e, y) : y, t_treat_as(e, gain, x->dtype));
    if (bias)
        y = t_add(e, spec.stores_normalised ? t_may_round(e, y) : y, t_treat_as(e, bias, x->dtype));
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
