// Each follows the formula that kernels use, since that decides the budget.
#include "runtime/ops/math/elementwise.h"

#include "runtime/tensor/noise.h"

static Tensor *number_like(Eval *e, const Tensor *x, double value)
{
    return t_full(e, x->dtype, &(Shape){0}, value);
}

Tensor *math_not_equal(Eval *e, Tensor *a, Tensor *b)
{
    return t_not(e, t_equal(e, a, b));
}

Tensor *math_greater(Eval *e, Tensor *a, Tensor *b)
{
    return t_less(e, b, a);
}

Tensor *math_greater_equal(Eval *e, Tensor *a, Tensor *b)
{
    return t_less_equal(e, b, a);
}

Tensor *math_sign(Eval *e, Tensor *x)
{
    Tensor *zero = number_like(e, x, 0);
    return t_where(e, t_less(e, zero, x), number_like(e, x, 1),
                   t_where(e, t_less(e, x, zero), number_like(e, x, -1), zero));
}

Tensor *math_copy_sign(Eval *e, Tensor *magnitude, Tensor *sign)
{
    magnitude = t_abs(e, magnitude);
    return t_where(e, t_sign_bit(e, sign), t_neg(e, magnitude), magnitude);
}

// A graph that tests for an infinity means to catch an overflow, so the test sees the one that even
// the working precision has.
static Tensor *as_tested(Eval *e, Tensor *x)
{
    if (!eval_has_budget(e) || !x->noise)
        return x;
    Record *r = &e->record;
    Expr *limited = value_within_range(e, x->value, rules_working(&e->rules, x->dtype));
    Expr *overflows = MAP(r, FN_LESS, MAP(r, FN_ABS, x->value), MAP(r, FN_ABS, limited));
    return t_with(e, x, limited, MAP(r, FN_SELECT, overflows, expr_float(r, 0), x->noise));
}

Tensor *math_is_finite(Eval *e, Tensor *x)
{
    return t_is_float(x) ? t_less(e, t_abs(e, as_tested(e, x)), t_scalar(e, INFINITY))
                         : t_full(e, DTYPE_BOOL, t_shape(x), true);
}

Tensor *math_is_infinite(Eval *e, Tensor *x, bool negative, bool positive)
{
    if (!t_is_float(x) || (!negative && !positive))
        return t_full(e, DTYPE_BOOL, t_shape(x), false);
    x = as_tested(e, x);
    return t_equal(e, negative && positive ? t_abs(e, x) : x,
                   t_scalar(e, positive ? INFINITY : -INFINITY));
}

Tensor *math_keep_nan(Eval *e, Tensor *x, Tensor *result)
{
    return t_where(e, t_is_nan(e, x), x, result);
}

Tensor *math_is_close(Eval *e, Tensor *a, Tensor *b, double relative, double absolute)
{
    Tensor *gap = t_abs(e, t_may_round(e, t_sub(e, a, b)));
    Tensor *share = t_may_round(e, t_mul(e, t_abs(e, b), t_scalar(e, relative)));
    Tensor *allowed = t_may_round(e, t_add(e, share, t_scalar(e, absolute)));
    Tensor *is_near = t_bitwise(e, FN_AND, math_is_finite(e, gap), t_less_equal(e, gap, allowed));
    return t_bitwise(e, FN_OR, t_equal(e, a, b), is_near);
}

static Tensor *unless_nan(Eval *e, Tensor *x, Tensor *otherwise)
{
    return t_where(e, t_is_nan(e, x), otherwise, x);
}

Tensor *math_fmax(Eval *e, Tensor *a, Tensor *b)
{
    return t_maximum(e, unless_nan(e, a, b), unless_nan(e, b, a));
}

Tensor *math_fmin(Eval *e, Tensor *a, Tensor *b)
{
    return t_minimum(e, unless_nan(e, a, b), unless_nan(e, b, a));
}

Tensor *math_trunc_div(Eval *e, Tensor *a, Tensor *b)
{
    return t_round_whole(e, FN_TRUNC, t_finish(e, t_div(e, a, b)));
}

// By way of the remainder, as Python does. So 6 // 3 is no tie, and 1 // 0.1 is 9.
Tensor *math_floor_div(Eval *e, Tensor *a, Tensor *b)
{
    Tensor *rest = t_remainder(e, a, b), *zero = number_like(e, a, 0);
    Tensor *multiple = t_may_round(e, t_sub(e, a, rest));
    Tensor *whole = t_round_whole(e, FN_RINT, t_may_round(e, t_div(e, multiple, b)));
    Tensor *rounded_up =
        t_where(e, t_less(e, b, zero), t_less(e, zero, rest), t_less(e, rest, zero));
    whole = t_where(e, rounded_up, t_sub(e, whole, number_like(e, a, 1)), whole);
    return t_where(e, t_equal(e, b, zero), t_div(e, a, b), whole);
}

// From the nearer end, so that both ends are met exactly.
Tensor *math_lerp(Eval *e, Tensor *from, Tensor *to, Tensor *weight)
{
    Tensor *span = t_sub(e, to, from);
    Tensor *forwards = t_add(e, from, t_mul(e, span, weight));
    Tensor *backwards = t_sub(e, to, t_mul(e, span, t_sub(e, t_int(e, 1), weight)));
    return t_where(e, t_less(e, t_abs(e, weight), t_scalar(e, 0.5)), forwards, backwards);
}

// The square root has the vertical slope at 1, and a noise rule for it.
Tensor *math_acosh(Eval *e, Tensor *x)
{
    Tensor *half_excess = t_mul(e, t_sub(e, x, t_int(e, 1)), t_scalar(e, 0.5));
    return t_mul(e, t_apply(e, FN_ASINH, t_apply(e, FN_SQRT, half_excess)), t_int(e, 2));
}

Tensor *math_logit(Eval *e, Tensor *p)
{
    Tensor *odds = t_div(e, p, t_may_round(e, t_sub(e, t_int(e, 1), p)));
    return t_apply(e, FN_LOG, t_may_round(e, odds));
}

Tensor *math_log_add_exp(Eval *e, Tensor *a, Tensor *b)
{
    Tensor *larger = t_maximum(e, a, b), *gap = t_abs(e, t_sub(e, a, b));
    return t_where(e, math_is_infinite(e, larger, true, true), larger,
                   t_add(e, larger, t_apply(e, FN_SOFTPLUS, t_neg(e, gap))));
}

Tensor *math_x_log_y(Eval *e, Tensor *x, Tensor *y)
{
    Tensor *product = t_mul(e, x, t_may_round(e, t_apply(e, FN_LOG, y)));
    return math_keep_nan(e, y, t_where(e, t_equal(e, x, t_int(e, 0)), t_int(e, 0), product));
}
