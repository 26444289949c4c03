// ATen: the rarer products of matrices and vectors, and distances.
#include "runtime/ops/math/algebra.h"

#include "runtime/ops/aten/aten.h"

static Tensor *integer_matmul(Eval *e, Call *c)
{
    return math_matmul(e, t_cast(e, call_tensor(c, "self"), DTYPE_I32),
                       t_cast(e, call_tensor(c, "mat2"), DTYPE_I32));
}

static Tensor *outer(Eval *e, Call *c)
{
    Tensor *a = call_tensor(c, "self"), *b = call_tensor(c, "vec2");
    aten_unify(e, &a, &b);
    a = t_unsqueeze(e, a, 1U << 1);
    return a->dtype == DTYPE_BOOL ? t_bitwise(e, FN_AND, a, b) : t_mul(e, a, b);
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
    {"_int_mm", integer_matmul},
    {"outer", outer},
    {"cdist _cdist_forward", distances, BY_PRODUCT_IF_LARGE},
    {"_euclidean_dist", distances, BY_PRODUCT},
    {"pdist _pdist_forward", distances_within},
    {"cosine_similarity", cosine_similarity},
    {0},
};
