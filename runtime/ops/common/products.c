// The products of matrices and vectors, most of which ONNX and ATen share.
#include "runtime/ops/aten/aten.h"
#include "runtime/ops/math/algebra.h"

// An operand, which is widened if the product is asked for in another `out_dtype`.
static Tensor *widened(Call *c, const char *name)
{
    Tensor *x = call_tensor(c, name);
    DType dtype = call_dtype_or(c, "out_dtype", x->dtype);
    return dtype == x->dtype ? x : aten_widened_factor(c->e, x, dtype);
}

static Tensor *matmul(Eval *e, Call *c)
{
    return math_matmul(e, widened(c, "A self"), widened(c, "B other mat2 vec tensor"));
}

static Tensor *biased_product(Eval *e, Call *c)
{
    return math_gemm(e, widened(c, "mat1 batch1 mat"), widened(c, "mat2 batch2 vec"),
                     widened(c, "self"), call_float(c, "alpha"), call_float(c, "beta"));
}

static Tensor *linear(Eval *e, Call *c)
{
    Tensor *weight = t_transpose(e, call_tensor(c, "weight"), 0, -1);
    return math_gemm(e, call_tensor(c, "input"), weight, call_optional(c, "bias"), 1, 1);
}

static Tensor *einsum(Eval *e, Call *c)
{
    const Arg *equation = call_arg(c, "equation");
    if (!equation || equation->kind != ARG_STRING)
        return eval_fail(e, "it lacks its 'equation'");
    Tensors operands =
        call_is_aten(c) ? aten_unified(e, call_tensors(c, "tensors")) : call_tensors(c, NULL);
    return math_einsum(e, equation->string.chars, operands.items, operands.count,
                       call_ints(c, "path"));
}

// The transformers library exports its fallback in place of _grouped_mm, in every dtype but bf16.
static Tensor *grouped_product(Eval *e, Call *c)
{
    Tensor *a = call_tensor(c, "self"), *b = call_tensor(c, "mat2"),
           *ends = call_optional(c, "offs");
    call_refuse(c, "bias");
    Tensor *y = math_grouped_matmul(e, (Grouped){a, b, ends});
    return t_cast(e, y, call_dtype_or(c, "out_dtype", y->dtype));
}

const Operator COMMON_PRODUCTS[] = {
    {"onnx.MatMul aten.matmul aten.mm aten.bmm aten.mm.dtype aten.bmm.dtype aten.mv aten.dot",
     matmul},
    {"aten.addmm aten.addmm.dtype aten.baddbmm aten.baddbmm.dtype aten.addmv", biased_product},
    {"aten.linear", linear},
    {"onnx.Einsum aten.einsum", einsum},
    {"aten._grouped_mm transformers.grouped_mm_fallback.default", grouped_product},
    {0},
};
