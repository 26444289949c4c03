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
                     aten_widened_operand(c, "self"), call_float(c, "alpha", 1),
                     call_float(c, "beta", 1));
}

static Tensor *integer_matmul(Eval *e, Call *c)
{
    return math_matmul(e, t_cast(e, call_tensor(c, "self"), DTYPE_I32),
                       t_cast(e, call_tensor(c, "mat2"), DTYPE_I32));
}

static Tensor *softmax(Eval *e, Call *c)
{
    Tensor *x = call_tensor(c, "self");
    x = t_cast(e, x,
               call_dtype(c, "dtype", call_int(c, "half_to_float", 0) ? DTYPE_F32 : x->dtype));
    return math_softmax(
        e, x, (Softmax){1U << aten_axis(c, "dim", -1, x), .zero_masked_rows = c->op->variant});
}

const Operator ATEN_LAYERS[] = {
    {"matmul", "self other", matmul},
    {"mm bmm", "self mat2", matmul},
    {"mm.dtype bmm.dtype", "self mat2 out_dtype", matmul},
    {"_int_mm", "self mat2", integer_matmul},
    {"linear", "input weight bias", linear},
    {"addmm", "self mat1 mat2 beta alpha", addmm},
    {"addmm.dtype", "self mat1 mat2 out_dtype beta alpha", addmm},
    {"softmax.int _softmax", "self dim | dtype half_to_float", softmax, ROLE_SOFTMAX},
    {"_safe_softmax", "self dim dtype", softmax, ROLE_SOFTMAX, true},
    {0},
};
