// ATen: matrix products and softmax.
#include "runtime/ops/aten/aten.h"

static Tensor *matmul(Eval *e, Call *c)
{
    return math_matmul(e, aten_widened_operand(c, "self"),
                       aten_widened_operand(c, call_arg(c, "mat2") ? "mat2" : "other"));
}

static Tensor *linear(Eval *e, Call *c)
{
    Tensor *weight = call_tensor(c, "weight");
    return math_gemm(e, call_tensor(c, "input"), t_transpose(e, weight, 0, -1),
                     call_optional(c, "bias"), 1, 1);
}

static Tensor *addmm(Eval *e, Call *c)
{
    return math_gemm(e, aten_widened_operand(c, "mat1"), aten_widened_operand(c, "mat2"),
                     aten_widened_operand(c, "self"), call_float(c, "alpha"),
                     call_float(c, "beta"));
}

static Tensor *integer_matmul(Eval *e, Call *c)
{
    return math_matmul(e, t_cast(e, call_tensor(c, "self"), DTYPE_I32),
                       t_cast(e, call_tensor(c, "mat2"), DTYPE_I32));
}

static Tensor *softmax(Eval *e, Call *c)
{
    Tensor *x = call_tensor(c, "self");
    x = t_cast(
        e, x, call_dtype_or(c, "dtype", call_int_or(c, "half_to_float", 0) ? DTYPE_F32 : x->dtype));
    return math_softmax(
        e, x, (Softmax){1U << aten_axis(c, "dim", x), .zero_masked_rows = c->op->variant});
}

const Operator ATEN_LAYERS[] = {
    {"matmul", matmul},
    {"mm bmm", matmul},
    {"mm.dtype bmm.dtype", matmul},
    {"_int_mm", integer_matmul},
    {"linear", linear},
    {"addmm", addmm},
    {"addmm.dtype", addmm},
    {"softmax.int _softmax", softmax},
    {"_safe_softmax", softmax, true},
    {0},
};
