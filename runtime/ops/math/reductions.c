// Where errors are shared along the reduced axes, a noise rule is stated here.
#include "runtime/ops/math/reductions.h"

#include "runtime/ops/math/math.h"
#include "runtime/tensor/noise.h"
#include "runtime/tensor/ties.h"

Tensor *math_opposite(Eval *e, Tensor *x)
{
    return t_is_float(x) ? t_neg(e, x) : t_not(e, x);
}

Tensor *math_greatest(Eval *e, Tensor *x, Axes axes)
{
    Tensor *y = t_max(e, x, axes);
    if (t_is_float(x) || t_count(e, x, axes) != 0)
        return y;
    DTypeTraits traits = dtype_traits(x->dtype);
    return t_full(e, x->dtype, t_shape(y), traits.kind == KIND_SIGNED ? -traits.largest - 1 : 0);
}

Tensor *math_least(Eval *e, Tensor *x, Axes axes)
{
    return math_opposite(e, math_greatest(e, math_opposite(e, x), axes));
}

Tensor *math_any(Eval *e, Tensor *x, Axes axes)
{
    Record *r = &e->record;
    x = t_cast(e, x, DTYPE_BOOL);
    Tensor *y = math_greatest(e, x, axes);
    if (!x->noise)
        return y;
    // One element that is certainly true settles it, whatever the others are.
    Expr *zero = expr_float(r, 0),
         *certain = MAP(r, FN_AND, x->value, MAP(r, FN_EQUAL, x->noise, zero));
    Expr *doubt = MAP(r, FN_MAX, expr_reduce(r, FN_MAX, x->noise, axes), zero);
    return t_with(e, y, y->value,
                  MAP(r, FN_SELECT, expr_reduce(r, FN_INT_ADD, certain, axes), zero, doubt));
}

Tensor *math_all(Eval *e, Tensor *x, Axes axes)
{
    return t_not(e, math_any(e, t_not(e, t_cast(e, x, DTYPE_BOOL)), axes));
}

Tensor *math_count_nonzero(Eval *e, Tensor *x, Axes axes)
{
    Record *r = &e->record;
    x = t_decided(e, t_cast(e, x, DTYPE_BOOL));
    Expr *ties = expr_reduce(r, FN_ADD, x->noise, axes);
    return t_result(e, DTYPE_I64, expr_reduce(r, FN_INT_ADD, x->value, axes),
                    ties ? MAP(r, FN_MUL, ties, ties) : NULL);
}

// Noise n raises a square by n on average, and that does not even out over the terms.
Tensor *math_sum_of_squares(Eval *e, Tensor *x, Axes axes, bool stores_squares)
{
    Tensor *squares = t_mul(e, x, x);
    Tensor *total = t_sum(e, stores_squares ? t_may_round(e, squares) : squares, axes);
    Expr *bias = expr_reduce(&e->record, FN_ADD, x->noise, axes);
    if (!bias || !t_is_float(x))
        return total;
    return t_plus_noise(e, total, noise_through(e, bias, expr_float(&e->record, 0.25)));
}

Tensor *math_vector_norm(Eval *e, Tensor *x, Axes axes, double order)
{
    if (order == 0)
        return t_cast(e, math_count_nonzero(e, x, axes), x->dtype);
    if (order == 2)
        return t_apply(e, FN_SQRT, math_sum_of_squares(e, x, axes, false));
    Tensor *sizes = t_abs(e, x);
    if (order == 1)
        return t_sum(e, sizes, axes);
    if (isinf(order))
        return (order > 0 ? math_greatest : math_least)(e, sizes, axes);
    Tensor *total = t_sum(e, t_pow(e, sizes, t_scalar(e, order)), axes),
           *root = t_pow(e, total, t_scalar(e, 1 / order));
    if (order < 1)
        return root;
    // A root's slope is infinite at 0. The 1-norm is 0 there too, and bounds the error.
    return t_where(e, t_equal(e, t_without_noise(e, total), t_scalar(e, 0)), t_sum(e, sizes, axes),
                   root);
}

// Unlike a norm's, this is never taken as E[x²] - E[x]², and has no allowance for that.
Tensor *math_variance(Eval *e, Tensor *x, Axes axes, double correction)
{
    if (!t_is_float(x))
        return eval_fail(e, "its operand is %s, and must be floating-point", dtype_name(x->dtype));
    eval_invoke(e, (LoweringCall){LOWERING_VARIANCE, &correction});
    // An error in the mean moves every deviation alike, so what `x` brings to it cancels.
    Tensor *centred = t_sub(e, x, t_mean(e, t_without_noise(e, x), axes));
    double count = (double)t_count(e, x, axes), freedom = count ? fmax(count - correction, 0) : 0;
    return t_mul(e, math_sum_of_squares(e, centred, axes, false), t_scalar(e, 1 / freedom));
}

// PyTorch stores both the sum and its logarithm.
static Tensor *log_of_sum(Eval *e, Tensor *terms, Axes axes)
{
    return t_may_round(e, t_apply(e, FN_LOG, t_may_round(e, t_sum(e, terms, axes))));
}

Tensor *math_log_sum_exp(Eval *e, Tensor *x, Axes axes)
{
    Record *r = &e->record;
    if (!t_is_float(x))
        return eval_fail(e, "its operand is %s, and must be floating-point", dtype_name(x->dtype));
    // Any shift gives the same result, so the peak brings no noise.
    Tensor *peak = t_max(e, t_without_noise(e, x), axes);
    peak->value =
        MAP(r, FN_SELECT, MAP(r, FN_IS_FINITE, peak->value), peak->value, expr_float(r, 0));
    Tensor *terms = t_apply(e, FN_EXP, t_may_round(e, t_sub(e, x, peak)));
    return eval_invoke_result(e, LOWERING_LOG_SUM_EXP, &axes, x,
                              t_add(e, log_of_sum(e, t_may_round(e, terms), axes), peak));
}

// A logit's noise n is in its own result and in the row's total. That leaves (1 - p)²·n of it, and
// p²·n of each other one's. A thorough budget takes each p as large as noise is likely to make it.
static Expr *log_softmax_carried_noise(Eval *e, Expr *log_p, Expr *noise, Axes axes)
{
    Record *r = &e->record;
    if (!noise)
        return NULL;
    Expr *one = expr_float(r, 1), *p = MAP(r, FN_EXP, log_p);
    if (e->rules.thorough) {
        Expr *both = noise_add(e, noise, expr_reduce(r, FN_ADD, noise_through(e, p, noise), axes));
        Expr *rise = MAP(r, FN_MUL, noise_reach(e, both), expr_float(r, 0.5));
        p = MAP(r, FN_MIN, MAP(r, FN_EXP, MAP(r, FN_ADD, log_p, rise)), one);
    }
    Expr *rest = MAP(r, FN_MIN, MAP(r, FN_SUB, expr_reduce(r, FN_ADD, p, axes), p), one);
    Expr *own = noise_through(e, p, noise);
    return noise_add(e, noise_through(e, rest, noise),
                     MAP(r, FN_SUB, expr_reduce(r, FN_ADD, own, axes), own));
}

Tensor *math_log_softmax(Eval *e, Tensor *x, Axes axes)
{
    eval_invoke(e, (LoweringCall){LOWERING_SOFTMAX_AXES, &axes, {&x}});
    Tensor *exact = t_without_noise(e, x), *shifted = t_sub(e, exact, t_max(e, exact, axes));
    Tensor *y = t_sub(e, t_may_round(e, shifted), log_of_sum(e, t_apply(e, FN_EXP, shifted), axes));
    Expr *carried = log_softmax_carried_noise(e, y->value, t_noise(e, x), axes);
    return eval_invoke_result(e, LOWERING_LOG_SOFTMAX, &axes, x, t_plus_noise(e, y, carried));
}

Tensor *math_running_total(Eval *e, Tensor *x, Running spec)
{
    bool multiplies = spec.combine == FN_MUL;
    Axes flipped = spec.reverse ? 1U << eval_axis(e, -1, t_rank(x)) : 0;
    x = math_flip(e, t_transpose(e, x, spec.axis, -1), flipped);
    if (spec.exclusive)
        x = t_slice(e, math_pad(e, x, -1, 1, 0, multiplies ? 1 : 0), -1, 0, t_dim(e, x, -1), 1);
    x = (multiplies ? t_running_product : t_running_sum)(e, x);
    return t_transpose(e, math_flip(e, x, flipped), spec.axis, -1);
}
