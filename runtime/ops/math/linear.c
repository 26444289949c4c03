// Every product ends in math_sum_of_products, which has the budget of a long sum.
#include "runtime/ops/math/math.h"

Tensor *math_matmul(Eval *e, Tensor *a, Tensor *b)
{

    if (t_rank(a) == 0 || t_rank(b) == 0)
        return eval_fail(e, "a scalar cannot be a factor of a matrix product");
    if (t_rank(b) == 1) {
        Tensor *column = math_matmul(e, a, t_unsqueeze(e, b, 1U << 1));
        return t_squeeze(e, column, 1U << eval_axis(e, -1, t_rank(column)));
    }
    eval_invoke(e, (LoweringCall){LOWERING_MATMUL, NULL, {&a, &b}});
    if (t_rank(b) == 2) { // one tall product reads a weight once, where a batch would read it again
        Shape shape = *t_shape(a);
        shape.dims[shape.rank - 1] = t_dim(e, b, -1);
        return t_reshape(e, math_sum_of_products(e, t_merge_axes(e, a, 0, t_rank(a) - 1), b),
                         &shape);
    }
    if (t_rank(a) == 1)
        return t_squeeze(e, math_sum_of_products(e, t_unsqueeze(e, a, 1U << 0), b),
                         1U << (t_rank(b) - 2));
    return math_sum_of_products(e, a, b);
}

// Some kernels store a product before they go on with it.
static Tensor *scaled(Eval *e, Tensor *x, double factor)
{
    if (factor == 1)
        return x;
    if (!t_is_float(x) && factor != trunc(factor))
        return eval_unsupported(e, "scaling integers by a fraction is not supported");
    return t_mul(e, t_may_round(e, x), t_scalar(e, factor));
}

Tensor *math_bias(Eval *e, Tensor *bias)
{
    eval_invoke(e, (LoweringCall){LOWERING_BIAS, NULL, {&bias}});
    return bias;
}

Tensor *math_gemm(Eval *e, Tensor *a, Tensor *b, Tensor *bias, double alpha, double beta)
{
    Tensor *product = scaled(e, math_matmul(e, a, b), alpha);
    if (!bias || beta == 0)
        return product;
    bias = math_start_of_sum(e, scaled(e, math_bias(e, bias), beta), t_dim(e, a, -1));
    return t_add(e, t_may_round(e, product), t_broadcast(e, bias, t_shape(product)));
}

Dim math_block_rows(const Eval *e, Dim rows, Dim cost)
{
    if (e->rules.mode == MODE_SHAPES || cost <= 0)
        return rows;
    return MIN(rows, MAX(1, e->record.backend->block_elements / cost));
}
