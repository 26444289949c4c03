// Each sum is shown to the hook, which may change its terms, and then gains the further terms of
// runtime/tensor/accumulators.h.
#include "runtime/ops/math/totals.h"

#include "runtime/tensor/accumulators.h"
#include "runtime/tensor/noise.h"

Tensor *math_sum(Eval *e, Tensor *x, Axes axes)
{
    Record *r = &e->record;
    Tensor *total = t_sum(e, x, axes);
    if (!eval_has_budget(e) || !t_is_float(x) || eval_failed(e))
        return total;
    Tensor *rows = NULL; // only a hook looks at them
    if (e->rules.hook)
        rows = t_with(e, x, expr_rows(r, x->value, axes), expr_rows(r, x->noise, axes));
    Tensor *terms = rows;
    eval_invoke(e, (LoweringCall){LOWERING_SUM, NULL, {&terms}});
    if (terms == rows)
        return t_as_fast_sum(e, total, x, axes);
    Axes last = 1U << (t_rank(terms) - 1);
    return t_as_fast_sum(e, t_reshape(e, t_sum(e, terms, last), t_shape(total)), terms, last);
}

Tensor *math_mean(Eval *e, Tensor *x, Axes axes)
{
    return t_is_float(x) ? t_div(e, math_sum(e, x, axes), t_int(e, t_count(e, x, axes)))
                         : t_mean(e, x, axes);
}

Tensor *math_sum_of_products(Eval *e, Tensor *left, Tensor *right)
{
    t_unify(e, &left, &right);
    eval_invoke(e, (LoweringCall){LOWERING_SUM, NULL, {&left, &right}});
    return t_as_fast_product(e, t_matmul(e, left, right), left, right);
}

Tensor *math_start_of_sum(Eval *e, Tensor *bias, Dim terms)
{
    return t_as_start_of_split(e, t_sum_start(e, bias, terms), terms);
}

bool math_drop_last_terms(Eval *e, LoweringCall *invoked, Dim count)
{
    Tensor **left = invoked->operands[0], **right = invoked->operands[1];
    Dim kept = t_dim(e, *left, -1) - count;
    if (kept < 1)
        return false;
    *left = t_slice(e, *left, -1, 0, kept, 1);
    if (right)
        *right = t_slice(e, *right, -2, 0, kept, 1);
    return true;
}
