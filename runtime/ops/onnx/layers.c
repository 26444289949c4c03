// ONNX: matrix products and softmax.
#include "runtime/ops/onnx/layers.h"

#include "runtime/ops/math/math.h"

static Tensor *matmul(Eval *e, Call *c)
{
    return math_matmul(e, call_tensor(c, "A"), call_tensor(c, "B"));
}

static Tensor *gemm_factor(Eval *e, Call *c, const char *name, const char *transposed)
{
    Tensor *x = call_tensor(c, name);
    int rank = t_rank(x);
    bool takes_any_rank = same(name, "A") && c->opset >= 29 && rank > 0;
    if (rank != 2 && !takes_any_rank)
        return eval_fail(e, "its %s has rank %d, and must be a matrix", name, rank);
    return call_int_or(c, transposed, 0) && rank > 1 ? t_transpose(e, x, rank - 2, rank - 1) : x;
}

Tensor *onnx_gemm(Eval *e, Call *c)
{
    return math_gemm(e, gemm_factor(e, c, "A", "transA"), gemm_factor(e, c, "B", "transB"),
                     call_optional(c, "C"), call_float(c, "alpha"), call_float(c, "beta"));
}

static Tensor *softmax(Eval *e, Call *c)
{
    Tensor *x = call_tensor(c, "input");
    bool flattens = c->opset < 13;
    int axis = eval_axis(e, call_int(c, "axis"), t_rank(x));
    return math_softmax(e, x,
                        (Softmax){.axes = flattens ? axes_from(axis, t_rank(x)) : 1U << axis});
}

const Operator ONNX_LAYERS[] = {
    {"MatMul", matmul},
    {"Gemm", onnx_gemm},
    {"Softmax", softmax},
    {0},
};
