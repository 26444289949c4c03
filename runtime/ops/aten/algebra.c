// ATen: the other products of matrices and vectors, and distances.
#include "runtime/ops/math/algebra.h"

#include "runtime/ops/aten/aten.h"

static Tensor *einsum(Eval *e, Call *c)
{
    const Arg *equation = call_arg(c, "equation");
    if (!equation || equation->kind != ARG_STRING)
        return eval_fail(e, "it lacks its 'equation'");
    Tensors operands = call_tensors(c, "tensors");
    DType dtype = aten_promote(operands.items, operands.count);
    EACH (x, operands)
        *x = t_cast(e, *x, dtype);
    return math_einsum(e, equation->string.chars, operands.items, operands.count,
                       call_ints(c, "path"));
}

static Tensor *biased_product(Eval *e, Call *c, const char *left, const char *right)
{
    return math_gemm(e, aten_widened_operand(c, left), aten_widened_operand(c, right),
                     aten_widened_operand(c, "self"), call_float(c, "alpha"),
                     call_float(c, "beta"));
}

static Tensor *baddbmm(Eval *e, Call *c)
{
    return biased_product(e, c, "batch1", "batch2");
}

static Tensor *addmv(Eval *e, Call *c)
{
    return biased_product(e, c, "mat", "vec");
}

static Tensor *by_vector(Eval *e, Call *c)
{
    return math_matmul(e, call_tensor(c, "self"),
                       call_tensor(c, call_arg(c, "vec") ? "vec" : "tensor"));
}

static Tensor *outer(Eval *e, Call *c)
{
    Tensor *a = call_tensor(c, "self"), *b = call_tensor(c, "vec2");
    aten_unify(e, &a, &b);
    a = t_unsqueeze(e, a, 1U << 1);
    return a->dtype == DTYPE_BOOL ? t_bitwise(e, FN_AND, a, b) : t_mul(e, a, b);
}

static Tensor *grouped_product(Eval *e, Call *c)
{
    Tensor *a = call_tensor(c, "self"), *b = call_tensor(c, "mat2"),
           *ends = call_optional(c, "offs");
    if (call_arg(c, "bias"))
        return eval_unsupported(e, "a grouped product with a bias is not supported");
    Tensor *y = math_grouped_matmul(e, (Grouped){a, b, ends});
    return t_cast(e, y, call_dtype_or(c, "out_dtype", y->dtype));
}

enum { BY_PRODUCT_IF_LARGE, BY_PRODUCT, LARGE_ROWS = 26 };

static Tensor *distances(Eval *e, Call *c)
{
    Tensor *a = call_tensor(c, "x1"), *b = call_tensor(c, "x2");
    double order = call_float_or(c, "p", 2);
    Dim mode = call_int_or(c, "compute_mode", c->op->variant);
    bool is_large = MAX(t_dim(e, a, -2), t_dim(e, b, -2)) >= LARGE_ROWS;
    if (order == 2 && (mode == BY_PRODUCT || (mode == BY_PRODUCT_IF_LARGE && is_large)))
        return math_distances_by_product(e, a, b);
    return math_distances(e, a, b, order);
}

static Tensor *distances_within(Eval *e, Call *c)
{
    return math_distances_within(e, call_tensor(c, "self"), call_float(c, "p"));
}

static Tensor *cosine_similarity(Eval *e, Call *c)
{
    Tensor *a = call_tensor(c, "x1"), *b = call_tensor(c, "x2");
    aten_unify(e, &a, &b);
    return math_cosine_similarity(e, a, b, call_int(c, "dim"), call_float(c, "eps"));
}

const Operator ATEN_ALGEBRA[] = {
    {"einsum", einsum},
    {"baddbmm", baddbmm},
    {"baddbmm.dtype", baddbmm},
    {"addmv", addmv},
    {"mv", by_vector},
    {"dot", by_vector},
    {"outer", outer},
    {"_grouped_mm", grouped_product},
    {"cdist _cdist_forward", distances, BY_PRODUCT_IF_LARGE},
    {"_euclidean_dist", distances, BY_PRODUCT},
    {"pdist _pdist_forward", distances_within},
    {"cosine_similarity", cosine_similarity},
    {0},
};

// What the transformers library exports in place of _grouped_mm, in every dtype but bf16.
const Operator TRANSFORMERS_OPERATORS[] = {
    {"grouped_mm_fallback.default", grouped_product},
    {0},
};
