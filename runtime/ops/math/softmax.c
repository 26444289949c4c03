// Softmax, whose errors are not independent and so have a rule of their own.
#include "runtime/ops/math/math.h"
#include "runtime/tensor/noise.h"
#include "runtime/tensor/rerun.h"

// The rule below is linear, and holds while log p is sure to well under 1. Beyond that p grows by
// the exponential of its reach, and the rest of its row pays. This is what that adds to `linear`.
static Expr *softmax_steep_noise(Eval *e, Expr *p, Expr *log_noise, Expr *linear, Axes axes)
{
    Record *r = &e->record;
    Expr *highest = MAP(r, FN_EXP, MAP(r, FN_ADD, MAP(r, FN_LOG, p), noise_reach(e, log_noise)));
    Expr *growth = MAP(r, FN_SUB, MAP(r, FN_MIN, highest, expr_float(r, 1)), p);
    Expr *steep = noise_through(e, growth, expr_float(r, 1 / (SCORE_LIMIT * SCORE_LIMIT)));
    Expr *excess = MAP(r, FN_MAX, MAP(r, FN_SUB, steep, linear), expr_float(r, 0));
    return noise_add(e, excess, noise_through(e, p, expr_reduce(r, FN_ADD, excess, axes)));
}

// The numerator and the denominator share their noise n, so it comes to p²·((1 - 2p)·n + Σp²·n).
static Expr *softmax_carried_noise(Eval *e, Expr *p, Expr *noise, Axes axes)
{
    Record *r = &e->record;
    if (!noise)
        return NULL;
    Expr *shared = expr_reduce(r, FN_ADD, noise_through(e, p, noise), axes);
    Expr *own = MAP(r, FN_MUL, MAP(r, FN_SUB, expr_float(r, 1), MAP(r, FN_ADD, p, p)), noise);
    Expr *log_noise = MAP(r, FN_ABS, MAP(r, FN_ADD, own, shared));
    Expr *carried = noise_through(e, p, log_noise);
    if (e->rules.thorough)
        carried = noise_add(e, carried, softmax_steep_noise(e, p, log_noise, carried, axes));
    // A probability cannot be wrong by more than 1, however unsure its logit is.
    return MAP(r, FN_MIN, carried, expr_float(r, 4 / (SCORE_LIMIT * SCORE_LIMIT)));
}

// A logit this low is a mask's finfo.min. That absorbs the score in any arithmetic, so that a row
// of them is exactly even, and the rounding of so large a number says nothing about the row.
#define ABSORBING_MASK (-0x1p100)

static Expr *logit_noise(Eval *e, const Tensor *x)
{
    Record *r = &e->record;
    Expr *noise = t_noise(e, x);
    return noise ? MAP(r, FN_SELECT, MAP(r, FN_LESS, x->value, expr_float(r, ABSORBING_MASK)),
                       expr_float(r, 0), noise)
                 : NULL;
}

// The error of a logit that takes most of its row, as an attention sink does, scales all the other
// weights alike. So it adds up in their product with the values, where independent errors cancel.
// The denominator has the relative variance s = Σp²·n, and p moves with it by (p²·n - p·s)/√s.
Expr *math_softmax_sway(Eval *e, const Tensor *p, const Tensor *x, Axes axes)
{
    Record *r = &e->record;
    Expr *shares = noise_through(e, p->value, logit_noise(e, x));
    if (!shares)
        return NULL;
    Expr *shared = expr_reduce(r, FN_ADD, shares, axes);
    // As above, no weight can be wrong by more than 1.
    Expr *divisor = MAP(r, FN_MAX, MAP(r, FN_SQRT, shared),
                        MAP(r, FN_MUL, shared, expr_float(r, SCORE_LIMIT / 2)));
    Expr *sway = MAP(r, FN_DIV, MAP(r, FN_SUB, shares, MAP(r, FN_MUL, p->value, shared)), divisor);
    return MAP(r, FN_SELECT, MAP(r, FN_IS_FINITE, sway), sway, expr_float(r, 0));
}

static Expr *replace_equal(Record *r, Expr *x, double from, double to)
{
    return MAP(r, FN_SELECT, MAP(r, FN_EQUAL, x, expr_float(r, from)), expr_float(r, to), x);
}

static void count_empty_rows(Eval *e, Expr *peaks)
{
    Record *r = &e->record;
    Expr *empty = MAP(r, FN_FROM_INT, MAP(r, FN_EQUAL, peaks, expr_float(r, -INFINITY)));
    Tensor *count = t_exact(e, expr_reduce(r, FN_ADD, empty, ~0U), DTYPE_F64);
    e->seen.empty_rows += (int64_t)t_read_double(e, count, 0);
}

Tensor *math_softmax(Eval *e, Tensor *x, Softmax spec)
{
    Record *r = &e->record;
    eval_invoke(e, (LoweringCall){LOWERING_SOFTMAX_AXES, &spec.axes, {&x}});
    Tensor *exact = t_without_noise(e, x), *peak = t_max(e, exact, spec.axes);
    if (e->rules.counts_empty_rows)
        count_empty_rows(e, peak->value);
    if (spec.zero_masked_rows)
        peak->value = replace_equal(r, peak->value, -INFINITY, 0);
    Tensor *shifted = t_sub(e, exact, peak);
    // The variance of rounding the finfo.min of f64, or a logit that has overflowed, is not finite.
    if (x->dtype == DTYPE_F64 || e->rules.thorough)
        shifted->noise = logit_noise(e, shifted);
    Tensor *weights = t_apply(e, FN_EXP, shifted), *total = t_sum(e, weights, spec.axes);
    if (spec.zero_masked_rows)
        total->value = replace_equal(r, total->value, 0, 1);
    Tensor *p = t_div(e, weights, total);
    Expr *carried = softmax_carried_noise(e, p->value, logit_noise(e, x), spec.axes);
    Expr *value = p->value, *signs = rerun_signs(e, t_shape(total));
    Expr *sway = signs ? math_softmax_sway(e, p, x, spec.axes) : NULL;
    if (sway)
        value = MAP(r, FN_ADD, value, MAP(r, FN_MUL, sway, signs));
    return eval_invoke_result(e, LOWERING_SOFTMAX, &spec.axes, x,
                              t_with(e, p, value, noise_add(e, p->noise, carried)));
}
