// ONNX: arithmetic, comparisons, bits and the functions of libm.
#include "runtime/ops/math/elementwise.h"
#include "runtime/ops/call.h"

typedef enum Binary { ADD, SUB, MUL, DIV, EQUAL, LESS, LESS_EQUAL, MAXIMUM, MINIMUM } Binary;

static Tensor *(*const BINARY[])(Eval *, Tensor *, Tensor *) = {
    t_add, t_sub, t_mul, t_div, t_equal, t_less, t_less_equal, t_maximum, t_minimum,
};

static Tensor *binary(Eval *e, Call *c)
{
    return BINARY[c->op->variant](e, call_tensor(c, "A"), call_tensor(c, "B"));
}

static Tensor *reversed(Eval *e, Call *c)
{
    return BINARY[c->op->variant](e, call_tensor(c, "B"), call_tensor(c, "A"));
}

static Tensor *fold(Eval *e, Call *c)
{
    Tensors operands = call_tensors(c, NULL);
    Tensor *result = operands.count ? operands.items[0] : eval_fail(e, "it has no operand");
    for (int i = 1; i < operands.count; i++) {
        if (i > 1 && c->op->variant == ADD)
            result = t_may_round(e, result);
        result = BINARY[c->op->variant](e, t_settle(e, result), operands.items[i]);
    }
    return result;
}

static Tensor *mean(Eval *e, Call *c)
{
    return t_div(e, t_may_round(e, fold(e, c)), t_int(e, call_tensors(c, NULL).count));
}

static Tensor *mod(Eval *e, Call *c)
{
    return (call_int(c, "fmod") ? t_remainder : t_modulo)(e, call_tensor(c, "A"),
                                                          call_tensor(c, "B"));
}

static Tensor *bit_shift(Eval *e, Call *c)
{
    if (!call_arg(c, "direction"))
        return eval_fail(e, "it lacks its 'direction'");
    bool rightwards = call_choice(c, "direction", "LEFT RIGHT");
    return (rightwards ? t_shift_right : t_shift_left)(e, call_tensor(c, "X"), call_tensor(c, "Y"));
}

static Tensor *bit_cast(Eval *e, Call *c)
{
    if (!call_arg(c, "to"))
        return eval_fail(e, "it lacks its 'to'");
    return t_bit_cast(e, call_tensor(c, "input"), call_dtype_or(c, "to", DTYPE_UNKNOWN));
}

static Tensor *bitwise(Eval *e, Call *c)
{
    return t_bitwise(e, (Function)c->op->variant, call_tensor(c, "A"), call_tensor(c, "B"));
}

static Tensor *smooth(Eval *e, Call *c)
{
    return t_apply(e, (Function)c->op->variant, call_tensor(c, "X"));
}

static Tensor *round_whole(Eval *e, Call *c)
{
    return t_round_whole(e, (Function)c->op->variant, call_tensor(c, "X"));
}

static Tensor *sign(Eval *e, Call *c)
{
    Tensor *x = call_tensor(c, "X");
    return math_keep_nan(e, x, math_sign(e, x));
}

static Tensor *is_infinite(Eval *e, Call *c)
{
    return math_is_infinite(e, call_tensor(c, "X"), call_int(c, "detect_negative"),
                            call_int(c, "detect_positive"));
}

typedef enum Unary { NEG, ABS, NOT, IS_NAN, ACOSH } Unary;

static Tensor *unary(Eval *e, Call *c)
{
    static Tensor *(*const UNARY[])(Eval *, Tensor *) = {t_neg, t_abs, t_not, t_is_nan, math_acosh};
    return UNARY[c->op->variant](e, call_tensor(c, "X"));
}

// The exponent may have any dtype, and the result has the base's.
static Tensor *power(Eval *e, Call *c)
{
    Tensor *base = call_tensor(c, "X"), *exponent = call_tensor(c, "Y");
    if (t_is_float(base))
        return t_pow(e, base, t_treat_as(e, exponent, base->dtype));
    DType working = t_is_float(exponent) ? DTYPE_F64 : DTYPE_I64;
    return t_cast(e, t_pow(e, t_cast(e, base, working), t_cast(e, exponent, working)), base->dtype);
}

static Tensor *where(Eval *e, Call *c)
{
    return t_where(e, call_tensor(c, "condition"), call_tensor(c, "X"), call_tensor(c, "Y"));
}

const Operator ONNX_ELEMENTWISE[] = {
    {"Add", binary, ADD},
    {"Sub", binary, SUB},
    {"Mul", binary, MUL},
    {"Div", binary, DIV},
    {"Mod", mod},
    {"Pow", power},
    {"Sum", fold, ADD},
    {"Mean", mean, ADD},
    {"Max", fold, MAXIMUM},
    {"Min", fold, MINIMUM},
    {"Equal", binary, EQUAL},
    {"Less", binary, LESS},
    {"LessOrEqual", binary, LESS_EQUAL},
    {"Greater", reversed, LESS},
    {"GreaterOrEqual", reversed, LESS_EQUAL},
    {"And BitwiseAnd", bitwise, FN_AND},
    {"Or BitwiseOr", bitwise, FN_OR},
    {"Xor BitwiseXor", bitwise, FN_XOR},
    {"Not BitwiseNot", unary, NOT},
    {"BitShift", bit_shift},
    {"BitCast", bit_cast},
    {"IsNaN", unary, IS_NAN},
    {"Neg", unary, NEG},
    {"Abs", unary, ABS},
    {"IsInf", is_infinite},
    {"Sign", sign},
    {"Floor", round_whole, FN_FLOOR},
    {"Ceil", round_whole, FN_CEIL},
    {"Round", round_whole, FN_RINT},
    {"Exp", smooth, FN_EXP},
    {"Log", smooth, FN_LOG},
    {"Sqrt", smooth, FN_SQRT},
    {"Reciprocal", smooth, FN_RECIPROCAL},
    {"Sin", smooth, FN_SIN},
    {"Cos", smooth, FN_COS},
    {"Tan", smooth, FN_TAN},
    {"Asin", smooth, FN_ASIN},
    {"Acos", smooth, FN_ACOS},
    {"Atan", smooth, FN_ATAN},
    {"Sinh", smooth, FN_SINH},
    {"Cosh", smooth, FN_COSH},
    {"Tanh", smooth, FN_TANH},
    {"Asinh", smooth, FN_ASINH},
    {"Acosh", unary, ACOSH},
    {"Atanh", smooth, FN_ATANH},
    {"Sigmoid", smooth, FN_SIGMOID},
    {"Erf", smooth, FN_ERF},
    {"Where", where},
    {0},
};
