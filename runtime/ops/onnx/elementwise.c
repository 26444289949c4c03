// ONNX: arithmetic, comparisons and bits.
#include "runtime/ops/math/elementwise.h"
#include "runtime/ops/call.h"

static Tensor *binary(Eval *e, Call *c)
{
    return c->op->binary(e, call_tensor(c, "A"), call_tensor(c, "B"));
}

static Tensor *fold(Eval *e, Call *c)
{
    Tensors operands = call_tensors(c, NULL);
    Tensor *result = operands.count ? operands.items[0] : eval_fail(e, "it has no operand");
    for (int i = 1; i < operands.count; i++) {
        if (i > 1 && c->op->binary == t_add)
            result = t_may_round(e, result);
        result = c->op->binary(e, t_settle(e, result), operands.items[i]);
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
    return t_bit_cast(e, call_tensor(c, "input"), call_dtype(c, "to"));
}

static Tensor *bitwise(Eval *e, Call *c)
{
    return t_bitwise(e, (Function)c->op->variant, call_tensor(c, "A"), call_tensor(c, "B"));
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
    {"Add", binary, .binary = t_add},
    {"Sub", binary, .binary = t_sub},
    {"Mul", binary, .binary = t_mul},
    {"Div", binary, .binary = t_div},
    {"Mod", mod},
    {"Pow", power},
    {"Sum", fold, .binary = t_add},
    {"Mean", mean, .binary = t_add},
    {"Max", fold, .binary = t_maximum},
    {"Min", fold, .binary = t_minimum},
    {"Equal", binary, .binary = t_equal},
    {"Less", binary, .binary = t_less},
    {"LessOrEqual", binary, .binary = t_less_equal},
    {"Greater", binary, .binary = math_greater},
    {"GreaterOrEqual", binary, .binary = math_greater_equal},
    {"And BitwiseAnd", bitwise, FN_AND},
    {"Or BitwiseOr", bitwise, FN_OR},
    {"Xor BitwiseXor", bitwise, FN_XOR},
    {"BitShift", bit_shift},
    {"BitCast", bit_cast},
    {"IsInf", is_infinite},
    {"Sign", sign},
    {"Where", where},
    {0},
};
