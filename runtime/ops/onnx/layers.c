// ONNX: Gemm, and softmax with its relatives.
#include "runtime/ops/onnx/onnx.h"

#include "runtime/ops/math/ordering.h"
#include "runtime/ops/math/reductions.h"

static Tensor *gemm_factor(Eval *e, Call *c, const char *name, const char *transposed)
{
    Tensor *x = call_tensor(c, name);
    int rank = t_rank(x);
    bool takes_any_rank = same(name, "A") && c->opset >= 29 && rank > 0;
    if (rank != 2 && !takes_any_rank)
        return eval_fail(e, "its %s has rank %d, and must be a matrix", name, rank);
    return call_int(c, transposed) && rank > 1 ? t_transpose(e, x, rank - 2, rank - 1) : x;
}

Tensor *onnx_gemm(Eval *e, Call *c)
{
    return math_gemm(e, gemm_factor(e, c, "A", "transA"), gemm_factor(e, c, "B", "transB"),
                     call_optional(c, "C"), call_float(c, "alpha"), call_float(c, "beta"));
}

Axes onnx_row_axes(Eval *e, const Tensor *x, Dim axis, int64_t opset)
{
    int first = eval_axis(e, axis, t_rank(x));
    return opset < 13 ? axes_from(first, t_rank(x)) : 1U << first;
}

// A row without a formula is the softmax itself.
static Tensor *along_rows(Eval *e, Call *c)
{
    Tensor *x = call_tensor(c, "input");
    Axes axes = onnx_row_axes(e, x, call_int(c, "axis"), c->opset);
    return c->op->over_axes ? c->op->over_axes(e, x, axes) : math_softmax(e, x, (Softmax){axes});
}

const Operator ONNX_LAYERS[] = {
    {"Gemm", onnx_gemm},
    {"Softmax", along_rows},
    {"LogSoftmax", along_rows, .over_axes = math_log_softmax},
    {"Hardmax", along_rows, .over_axes = math_hardmax},
    {0},
};
