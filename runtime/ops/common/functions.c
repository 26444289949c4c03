// ONNX and ATen alike: functions of one tensor, from libm's to the activations.
#include "runtime/ops/aten/aten.h"
#include "runtime/ops/math/algebra.h"
#include "runtime/ops/math/elementwise.h"
#include "runtime/ops/math/selecting.h"

static Tensor *operand(Call *c)
{
    return call_tensor(c, "X self");
}

// PyTorch makes a float of an integer, which ONNX refuses.
static Tensor *real_operand(Call *c)
{
    return call_is_aten(c) ? aten_as_float(c->e, operand(c)) : operand(c);
}

static Tensor *unary(Eval *e, Call *c)
{
    return c->op->unary(e, operand(c));
}

static Tensor *smooth(Eval *e, Call *c)
{
    return t_apply(e, (Function)c->op->variant, real_operand(c));
}

static Tensor *area_cosh(Eval *e, Call *c)
{
    return math_acosh(e, real_operand(c));
}

static Tensor *round_whole(Eval *e, Call *c)
{
    return t_round_whole(e, (Function)c->op->variant, operand(c));
}

// In ATen the variant is the sign that is looked for, or 0 for either.
static Tensor *is_infinite(Eval *e, Call *c)
{
    return math_is_infinite(e, operand(c), call_int_or(c, "detect_negative", c->op->variant <= 0),
                            call_int_or(c, "detect_positive", c->op->variant >= 0));
}

static Tensor *with_alpha(Eval *e, Call *c)
{
    return c->op->with_number(e, operand(c), call_float(c, "alpha negative_slope"));
}

static Tensor *elu(Eval *e, Call *c)
{
    return math_elu(e, operand(c), call_float(c, "alpha"), call_float_or(c, "gamma scale", 1),
                    call_float_or(c, "input_scale", 1));
}

// ATen's has no parameters.
static Tensor *hard_sigmoid(Eval *e, Call *c)
{
    return math_hard_sigmoid(e, operand(c), call_float_or(c, "alpha", 1.0 / 6),
                             call_float_or(c, "beta", 0.5));
}

static Tensor *gelu(Eval *e, Call *c)
{
    return math_gelu(e, operand(c), call_choice(c, "approximate", "none tanh"));
}

const Operator COMMON_FUNCTIONS[] = {
    {"onnx.Neg aten.neg aten.negative", unary, .unary = t_neg},
    {"onnx.Abs aten.abs aten.absolute", unary, .unary = t_abs},
    {"onnx.Not onnx.BitwiseNot aten.bitwise_not", unary, .unary = t_not},
    {"onnx.IsNaN aten.isnan", unary, .unary = t_is_nan},
    {"onnx.IsInf aten.isinf", is_infinite},
    {"aten.isposinf", is_infinite, 1},
    {"aten.isneginf", is_infinite, -1},
    {"aten.isfinite", unary, .unary = math_is_finite},
    {"aten.sign aten.sgn", unary, .unary = math_sign},
    {"aten.signbit", unary, .unary = t_sign_bit},
    {"aten.ravel", unary, .unary = math_flatten},
    {"onnx.Det", unary, .unary = math_determinant},
    {"onnx.NonZero", unary, .unary = math_nonzero},
    {"onnx.Floor aten.floor", round_whole, FN_FLOOR},
    {"onnx.Ceil aten.ceil", round_whole, FN_CEIL},
    {"onnx.Round aten.round", round_whole, FN_RINT},
    {"aten.trunc aten.fix", round_whole, FN_TRUNC},
    {"onnx.Exp aten.exp", smooth, FN_EXP},
    {"aten.exp2 aten.special_exp2", smooth, FN_EXP2},
    {"aten.expm1 aten.special_expm1", smooth, FN_EXPM1},
    {"onnx.Log aten.log", smooth, FN_LOG},
    {"aten.log2", smooth, FN_LOG2},
    {"aten.log10", smooth, FN_LOG10},
    {"aten.log1p aten.special_log1p", smooth, FN_LOG1P},
    {"onnx.Sqrt aten.sqrt", smooth, FN_SQRT},
    {"aten.rsqrt", smooth, FN_RSQRT},
    {"onnx.Reciprocal aten.reciprocal", smooth, FN_RECIPROCAL},
    {"onnx.Sin aten.sin", smooth, FN_SIN},
    {"onnx.Cos aten.cos", smooth, FN_COS},
    {"onnx.Tan aten.tan", smooth, FN_TAN},
    {"onnx.Asin aten.asin aten.arcsin", smooth, FN_ASIN},
    {"onnx.Acos aten.acos aten.arccos", smooth, FN_ACOS},
    {"onnx.Atan aten.atan aten.arctan", smooth, FN_ATAN},
    {"onnx.Sinh aten.sinh", smooth, FN_SINH},
    {"onnx.Cosh aten.cosh", smooth, FN_COSH},
    {"onnx.Tanh aten.tanh", smooth, FN_TANH},
    {"onnx.Asinh aten.asinh aten.arcsinh", smooth, FN_ASINH},
    {"onnx.Atanh aten.atanh aten.arctanh", smooth, FN_ATANH},
    {"onnx.Sigmoid aten.sigmoid aten.special_expit", smooth, FN_SIGMOID},
    {"onnx.Erf aten.erf aten.special_erf", smooth, FN_ERF},
    {"aten.erfc aten.special_erfc", smooth, FN_ERFC},
    {"onnx.Softplus", smooth, FN_SOFTPLUS},
    {"onnx.Acosh aten.acosh aten.arccosh", area_cosh},
    {"onnx.Relu aten.relu", unary, .unary = math_relu},
    {"onnx.Mish aten.mish", unary, .unary = math_mish},
    {"onnx.HardSwish aten.hardswish", unary, .unary = math_hard_swish},
    {"onnx.Softsign", unary, .unary = math_softsign},
    {"aten.silu", unary, .unary = math_silu},
    {"aten.log_sigmoid", unary, .unary = math_log_sigmoid},
    {"onnx.LeakyRelu aten.leaky_relu", with_alpha, .with_number = math_leaky_relu},
    {"onnx.Celu aten.celu", with_alpha, .with_number = math_celu},
    {"onnx.Swish com.microsoft.QuickGelu", with_alpha, .with_number = math_swish},
    {"onnx.ThresholdedRelu", with_alpha, .with_number = math_thresholded_relu},
    {"onnx.Elu onnx.Selu aten.elu", elu},
    {"onnx.HardSigmoid aten.hardsigmoid", hard_sigmoid},
    {"onnx.Gelu aten.gelu", gelu},
    {0},
};
