// ONNX: arithmetic, comparisons, bits, and the clamps that ATen lacks or defines otherwise.
#include "runtime/ops/math/elementwise.h"
#include "runtime/ops/call.h"
#include "runtime/ops/math/math.h"

#include <float.h>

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

// A bound that is left out is the last finite number, so it still clips an infinity.
static Tensor *bound(Eval *e, Call *c, const char *name, int side)
{
    DType dtype = call_tensor(c, "X")->dtype;
    Tensor *given = call_optional(c, name);
    if (given && dims_conflict(t_count(e, given, ~0U), 1))
        return eval_fail(e, "its %s must be one number", name);
    if (given)
        return given->weak ? t_cast(e, t_cast(e, given, DTYPE_F32), dtype) : given;
    double largest = fmin(dtype_traits(dtype).largest, c->opset < 11 ? FLT_MAX : DBL_MAX);
    return dtype_is_float(dtype) ? t_full(e, dtype, &(Shape){0}, side * largest) : NULL;
}

static Tensor *clip(Eval *e, Call *c)
{
    return math_clip(e, call_tensor(c, "X"), bound(e, c, "min", -1), bound(e, c, "max", 1));
}

static Tensor *prelu(Eval *e, Call *c)
{
    Tensor *x = call_tensor(c, "X");
    return math_prelu(e, x, t_broadcast(e, call_tensor(c, "slope"), t_shape(x)));
}

// An integer meets the attributes as a float, and is truncated afterwards.
static Tensor *shrink(Eval *e, Call *c)
{
    Tensor *x = call_tensor(c, "X");
    DType working = t_is_float(x) ? x->dtype : DTYPE_F64;
    Tensor *limit = t_cast(e, t_scalar(e, call_float(c, "lambd")), working),
           *bias = t_cast(e, t_scalar(e, call_float(c, "bias")), working);
    return t_cast(e, math_shrink(e, t_cast(e, x, working), limit, bias), x->dtype);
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
    {"Sign", sign},
    {"Where", where},
    {"Clip", clip},
    {"PRelu", prelu},
    {"Shrink", shrink},
    {0},
};
