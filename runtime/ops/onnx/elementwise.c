// ONNX: arithmetic, comparisons and activations.
#include "runtime/ops/call.h"
#include "runtime/ops/math/math.h"
#include "runtime/tensor/noise.h"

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
    for (int i = 1; i < operands.count; i++)
        result = BINARY[c->op->variant](e, t_settle(e, result), operands.items[i]);
    return result;
}

static Tensor *bitwise(Eval *e, Call *c)
{
    return t_bitwise(e, (Function)c->op->variant, call_tensor(c, "A"), call_tensor(c, "B"));
}

static Tensor *smooth(Eval *e, Call *c)
{
    return t_apply(e, (Function)c->op->variant, call_tensor(c, "X"));
}

typedef enum Unary { NEG, ABS, NOT, IS_NAN, RELU } Unary;

static Tensor *unary(Eval *e, Call *c)
{
    static Tensor *(*const UNARY[])(Eval *, Tensor *) = {t_neg, t_abs, t_not, t_is_nan, math_relu};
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

static Tensor *leaky_relu(Eval *e, Call *c)
{
    return math_leaky_relu(e, call_tensor(c, "X"), call_float(c, "alpha", 0.01F));
}

static Tensor *elu(Eval *e, Call *c)
{
    return math_elu(e, call_tensor(c, "X"), call_float(c, "alpha", 1), 1, 1);
}

static Tensor *gelu(Eval *e, Call *c)
{
    return math_gelu(e, call_tensor(c, "X"), call_choice(c, "approximate", "none tanh"));
}

const Operator ONNX_ELEMENTWISE[] = {
    {"Add", "A B", binary, ROLE_ADDS, ADD},
    {"Sub", "A B", binary, .variant = SUB},
    {"Mul", "A B", binary, .variant = MUL},
    {"Div", "A B", binary, .variant = DIV},
    {"Pow", "X Y", power},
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
    {"IsNaN", "X", unary, .variant = IS_NAN},
    {"Neg", "X", unary, .variant = NEG},
    {"Abs", "X", unary, .variant = ABS},
    {"Relu", "X", unary, .variant = RELU},
    {"Exp", "X", smooth, .variant = FN_EXP},
    {"Log", "X", smooth, .variant = FN_LOG},
    {"Sqrt", "X", smooth, .variant = FN_SQRT},
    {"Reciprocal", "X", smooth, .variant = FN_RECIPROCAL},
    {"Sin", "X", smooth, .variant = FN_SIN},
    {"Cos", "X", smooth, .variant = FN_COS},
    {"Tanh", "X", smooth, .variant = FN_TANH},
    {"Sigmoid", "X", smooth, .variant = FN_SIGMOID},
    {"Erf", "X", smooth, .variant = FN_ERF},
    {"LeakyRelu", "X | alpha", leaky_relu},
    {"Elu", "X | alpha", elu},
    {"Gelu", "X | approximate", gelu},
    {"Where", "condition X Y", where, ROLE_MOVES},
    {0},
};
