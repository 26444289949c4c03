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
    return (call_int(c, "fmod", 0) ? t_remainder : t_modulo)(e, call_tensor(c, "A"),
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
    return t_bit_cast(e, call_tensor(c, "input"), call_dtype(c, "to", DTYPE_UNKNOWN));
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
    return math_is_infinite(e, call_tensor(c, "X"), call_int(c, "detect_negative", 1),
                            call_int(c, "detect_positive", 1));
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
    {"Add", "A B", binary, ROLE_ADDS, ADD},
    {"Sub", "A B", binary, .variant = SUB},
    {"Mul", "A B", binary, .variant = MUL},
    {"Div", "A B", binary, .variant = DIV},
    {"Mod", "A B | fmod", mod},
    {"Pow", "X Y", power},
    {"Sum", "*", fold, ROLE_ADDS, ADD},
    {"Mean", "*", mean, .variant = ADD},
    {"Max", "*", fold, .variant = MAXIMUM},
    {"Min", "*", fold, .variant = MINIMUM},
    {"Equal", "A B", binary, .variant = EQUAL},
    {"Less", "A B", binary, .variant = LESS},
    {"LessOrEqual", "A B", binary, .variant = LESS_EQUAL},
    {"Greater", "B A", binary, .variant = LESS},
    {"GreaterOrEqual", "B A", binary, .variant = LESS_EQUAL},
    {"And BitwiseAnd", "A B", bitwise, .variant = FN_AND},
    {"Or BitwiseOr", "A B", bitwise, .variant = FN_OR},
    {"Xor BitwiseXor", "A B", bitwise, .variant = FN_XOR},
    {"Not BitwiseNot", "X", unary, .variant = NOT},
    {"BitShift", "X Y | direction", bit_shift},
    {"BitCast", "input | to", bit_cast},
    {"IsNaN", "X", unary, .variant = IS_NAN},
    {"Neg", "X", unary, .variant = NEG},
    {"Abs", "X", unary, .variant = ABS},
    {"IsInf", "X | detect_negative detect_positive", is_infinite},
    {"Sign", "X", sign},
    {"Floor", "X", round_whole, .variant = FN_FLOOR},
    {"Ceil", "X", round_whole, .variant = FN_CEIL},
    {"Round", "X", round_whole, .variant = FN_RINT},
    {"Exp", "X", smooth, .variant = FN_EXP},
    {"Log", "X", smooth, .variant = FN_LOG},
    {"Sqrt", "X", smooth, .variant = FN_SQRT},
    {"Reciprocal", "X", smooth, .variant = FN_RECIPROCAL},
    {"Sin", "X", smooth, .variant = FN_SIN},
    {"Cos", "X", smooth, .variant = FN_COS},
    {"Tan", "X", smooth, .variant = FN_TAN},
    {"Asin", "X", smooth, .variant = FN_ASIN},
    {"Acos", "X", smooth, .variant = FN_ACOS},
    {"Atan", "X", smooth, .variant = FN_ATAN},
    {"Sinh", "X", smooth, .variant = FN_SINH},
    {"Cosh", "X", smooth, .variant = FN_COSH},
    {"Tanh", "X", smooth, .variant = FN_TANH},
    {"Asinh", "X", smooth, .variant = FN_ASINH},
    {"Acosh", "X", unary, .variant = ACOSH},
    {"Atanh", "X", smooth, .variant = FN_ATANH},
    {"Sigmoid", "X", smooth, .variant = FN_SIGMOID},
    {"Erf", "X", smooth, .variant = FN_ERF},
    {"Where", "condition X Y", where, ROLE_MOVES},
    {0},
};
