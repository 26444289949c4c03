// ONNX: Einstein summation and determinants.
#include "runtime/ops/math/algebra.h"

#include "runtime/ops/call.h"

static Tensor *einsum(Eval *e, Call *c)
{
    const Arg *equation = call_arg(c, "equation");
    if (!equation || equation->kind != ARG_STRING)
        return eval_fail(e, "it lacks its 'equation'");
    Tensors operands = call_tensors(c, NULL);
    return math_einsum(e, equation->string.chars, operands.items, operands.count, (Ints){0});
}

static Tensor *determinant(Eval *e, Call *c)
{
    return math_determinant(e, call_tensor(c, "X"));
}

const Operator ONNX_ALGEBRA[] = {
    {"Einsum", einsum},
    {"Det", determinant},
    {0},
};
