// Products of many factors. Each factor costs one rounding of the partial product.

#include "runtime/tensor/in_order.h"
#include "runtime/tensor/noise.h"

// A reduction cannot compute with symbols, and t_mul can.
static Tensor *product_of_sizes(Eval *e, Tensor *x, Axes axes, const Shape *shape)
{
    Tensor *rows = t_exact(e, expr_rows(&e->record, x->value, axes), x->dtype);
    Tensor *product = t_slice(e, rows, -1, 0, 1, 1);
    for (Dim i = 1; i < t_dim(e, rows, -1); i++)
        product = t_mul(e, product, t_slice(e, rows, -1, i, 1, 1));
    return t_reshape(e, product, shape);
}

// Π(x² + n) - Πx², in a form that neither cancels nor divides by a factor that is zero.
static Expr *noise_of_factors(Eval *e, Expr *x, Expr *noise, Axes axes)
{
    Record *r = &e->record;
    if (!noise)
        return NULL;
    Expr *sizes = MAP(r, FN_SQRT, MAP(r, FN_ADD, MAP(r, FN_MUL, x, x), noise));
    Expr *share =
        expr_reduce(r, FN_ADD, noise_through(e, MAP(r, FN_RECIPROCAL, sizes), noise), axes);
    return MAP(r, FN_SCALE_NOISE, expr_reduce(r, FN_MUL, sizes, axes),
               MAP(r, FN_MIN, share, expr_float(r, 1)));
}

Tensor *t_product(Eval *e, Tensor *x, Axes axes)
{
    Record *r = &e->record;
    Dim factors = t_count(e, x, axes);
    Expr *product = expr_reduce(r, t_is_float(x) ? FN_MUL : FN_INT_MUL, x->value, axes);
    if (x->value->array.symbolic && x->value->kind != EXPR_UNKNOWN && factors > 0 && !t_is_float(x))
        return product_of_sizes(e, x, axes, &product->shape);
    if (!t_is_float(x))
        return t_result(e, x->dtype, MAP(r, FN_WRAP_TO, product, expr_int(r, x->dtype)),
                        expr_reduce(r, FN_ADD, t_noise(e, x), axes));
    if (!eval_has_budget(e))
        return t_result(e, x->dtype, product, NULL);

    Expr *rounding = noise_ieee_rounded(e, product, NULL, eval_partial_format(e, x->dtype));
    return t_result(e, x->dtype, in_order_total(e, product, x, axes, FN_MUL),
                    noise_add(e, noise_of_factors(e, x->value, t_noise(e, x), axes),
                              MAP(r, FN_MUL, rounding, expr_float(r, (double)factors))));
}

// Each pass doubles the run of factors that an element holds. In all, an element is rounded as
// often as it would be in order.
Tensor *t_running_product(Eval *e, Tensor *x)
{
    Dim count = t_dim(e, x, -1);
    if (!dim_is_known(count))
        return t_unknown(e, x->dtype, t_shape(x));
    const Tensor *factors = x;
    for (Dim run = 1; run < count && !eval_failed(e); run *= 2) {
        Tensor *longer =
            t_mul(e, t_slice(e, x, -1, 0, count - run, 1), t_slice(e, x, -1, run, count - run, 1));
        x = t_concat(e, (Tensor *[]){t_slice(e, x, -1, 0, run, 1), t_may_round(e, longer)}, 2, -1);
    }
    return t_with(e, x, in_order_running_totals(e, x->value, factors, FN_MUL), x->noise);
}
