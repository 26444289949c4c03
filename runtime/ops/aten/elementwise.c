// ATen: arithmetic, comparisons, bits and casts.
#include "runtime/ops/math/elementwise.h"
#include "runtime/ops/aten/aten.h"

// The variant says whether it exchanges its operands.
static Tensor *binary(Eval *e, Call *c)
{
    Tensor *self = call_tensor(c, "self"), *other = call_tensor(c, "other exponent");
    aten_unify(e, &self, &other);
    Tensor *a = c->op->variant ? other : self, *b = c->op->variant ? self : other;
    const Arg *alpha = call_arg(c, "alpha");
    if (alpha && (alpha->kind == ARG_VALUE || call_float(c, "alpha") != 1))
        b = t_may_round(e, t_mul(e, b, t_cast(e, call_tensor(c, "alpha"), b->dtype)));
    return c->op->binary(e, a, b);
}

// PyTorch takes a root for these two exponents, which differs from pow at -0 and minus infinity.
static Tensor *power_of_number(Eval *e, Call *c)
{
    const Arg *exponent = call_arg(c, "exponent");
    if (!exponent || exponent->kind != ARG_FLOAT || fabs(exponent->real) != 0.5)
        return binary(e, c);
    return t_apply(e, exponent->real > 0 ? FN_SQRT : FN_RSQRT,
                   aten_as_float(e, call_tensor(c, "self")));
}

static Tensor *square(Eval *e, Call *c)
{
    Tensor *x = call_tensor(c, "self"), *two = t_int(e, 2);
    aten_unify(e, &x, &two);
    return t_mul(e, x, x);
}

static Tensor *divide(Eval *e, Call *c)
{
    Tensor *a = call_tensor(c, "self"), *b = call_tensor(c, "other");
    aten_unify(e, &a, &b);
    if (!call_arg(c, "rounding_mode"))
        return t_div(e, aten_as_float(e, a), aten_as_float(e, b));
    return (call_choice(c, "rounding_mode", "trunc floor") ? math_floor_div : math_trunc_div)(e, a,
                                                                                              b);
}

// Unlike in arithmetic, a plain number is first rounded to the dtype.
static void read_stored_pair(Eval *e, Call *c, Tensor **a, Tensor **b)
{
    Tensor *pair[] = {call_tensor(c, "self"), call_tensor(c, "other")};
    DType dtype = aten_promote(pair, 2);
    *a = aten_stored_as(e, pair[0], dtype);
    *b = aten_stored_as(e, pair[1], dtype);
}

static Tensor *stored_binary(Eval *e, Call *c)
{
    Tensor *a, *b;
    read_stored_pair(e, c, &a, &b);
    return c->op->binary(e, a, b);
}

// These give a float even for integers.
static Tensor *real_binary(Eval *e, Call *c)
{
    Tensor *a = call_tensor(c, "self"), *b = call_tensor(c, "other"),
           *out = call_optional(c, "out");
    DType dtype = aten_promote((Tensor *[]){a, b}, 2);
    dtype = dtype_is_float(dtype) ? dtype : DTYPE_F32;
    Tensor *y = c->op->binary(e, aten_stored_as(e, a, dtype), aten_stored_as(e, b, dtype));
    return out ? t_cast(e, t_finish(e, y), out->dtype) : y;
}

// self + value·tensor1 times or over tensor2.
static Tensor *add_scaled(Eval *e, Call *c)
{
    Tensor *x[] = {call_tensor(c, "self"), call_tensor(c, "tensor1"), call_tensor(c, "tensor2")},
           *value = call_optional(c, "value");
    aten_unified(e, (Tensors){COUNT_OF(x), x});
    if (value)
        x[1] = t_may_round(e, t_mul(e, x[1], t_cast(e, value, x[1]->dtype)));
    return t_add(e, x[0], t_may_round(e, c->op->binary(e, x[1], x[2])));
}

static Tensor *lerp(Eval *e, Call *c)
{
    Tensor *x[] = {call_tensor(c, "self"), call_tensor(c, "end"), call_tensor(c, "weight")};
    aten_unified(e, (Tensors){COUNT_OF(x), x});
    return math_lerp(e, x[0], x[1], x[2]);
}

static Tensor *is_close(Eval *e, Call *c)
{
    Tensor *a = aten_as_float(e, call_tensor(c, "self")),
           *b = aten_as_float(e, call_tensor(c, "other"));
    Tensor *close = math_is_close(e, a, b, call_float(c, "rtol"), call_float(c, "atol"));
    if (!call_int(c, "equal_nan"))
        return close;
    return t_bitwise(e, FN_OR, close, t_bitwise(e, FN_AND, t_is_nan(e, a), t_is_nan(e, b)));
}

static Tensor *bitwise(Eval *e, Call *c)
{
    Tensor *a = call_tensor(c, "self"), *b = call_tensor(c, "other");
    aten_unify(e, &a, &b);
    return t_bitwise(e, (Function)c->op->variant, a, b);
}

static Tensor *logical(Eval *e, Call *c)
{
    return t_bitwise(e, (Function)c->op->variant, t_cast(e, call_tensor(c, "self"), DTYPE_BOOL),
                     t_cast(e, call_tensor(c, "other"), DTYPE_BOOL));
}

static Tensor *logical_not(Eval *e, Call *c)
{
    return t_not(e, t_cast(e, call_tensor(c, "self"), DTYPE_BOOL));
}

static Tensor *where(Eval *e, Call *c)
{
    Tensor *a, *b;
    read_stored_pair(e, c, &a, &b);
    return t_where(e, call_tensor(c, "condition"), a, b);
}

static Tensor *masked_fill(Eval *e, Call *c)
{
    Tensor *x = call_tensor(c, "self");
    return t_where(e, call_tensor(c, "mask"), aten_stored_as(e, call_tensor(c, "value"), x->dtype),
                   x);
}

static Tensor *convert(Eval *e, Call *c)
{
    Tensor *x = call_tensor(c, "self"), *like = call_optional(c, "other");
    return t_cast(e, x, call_dtype_or(c, "dtype", like ? like->dtype : x->dtype));
}

const Operator ATEN_ELEMENTWISE[] = {
    {"add.Tensor add.Scalar", binary, .binary = t_add},
    {"sub.Tensor sub.Scalar subtract.Tensor subtract.Scalar", binary, .binary = t_sub},
    {"rsub.Tensor rsub.Scalar", binary, true, .binary = t_sub},
    {"mul.Tensor mul.Scalar multiply.Tensor multiply.Scalar", binary, .binary = t_mul},
    {"div.Tensor div.Scalar divide.Tensor divide.Scalar true_divide.Tensor true_divide.Scalar "
     "div.Tensor_mode div.Scalar_mode divide.Tensor_mode divide.Scalar_mode",
     divide},
    {"floor_divide floor_divide.Scalar", binary, .binary = math_floor_div},
    {"fmod.Tensor fmod.Scalar", stored_binary, .binary = t_remainder},
    {"remainder.Tensor remainder.Scalar remainder.Scalar_Tensor", stored_binary,
     .binary = t_modulo},
    {"addcmul", add_scaled, .binary = t_mul},
    {"addcdiv", add_scaled, .binary = t_div},
    {"lerp.Tensor lerp.Scalar", lerp},
    {"square", square},
    {"pow.Tensor_Scalar", power_of_number, .binary = t_pow},
    {"pow.Tensor_Tensor pow.Scalar", binary, .binary = t_pow},
    {"maximum max.other", binary, .binary = t_maximum},
    {"minimum min.other", binary, .binary = t_minimum},
    {"fmax", binary, .binary = math_fmax},
    {"fmin", binary, .binary = math_fmin},
    {"atan2 atan2.out arctan2", real_binary, .binary = t_atan2},
    {"hypot", real_binary, .binary = t_hypot},
    {"copysign.Tensor copysign.Scalar", real_binary, .binary = math_copy_sign},
    {"logaddexp", real_binary, .binary = math_log_add_exp},
    {"xlogy.Tensor special_xlogy", real_binary, .binary = math_x_log_y},
    {"isclose", is_close},
    {"eq.Tensor eq.Scalar", stored_binary, .binary = t_equal},
    {"ne.Tensor ne.Scalar not_equal.Tensor not_equal.Scalar", stored_binary,
     .binary = math_not_equal},
    {"lt.Tensor lt.Scalar less.Tensor less.Scalar", stored_binary, .binary = t_less},
    {"le.Tensor le.Scalar less_equal.Tensor less_equal.Scalar", stored_binary,
     .binary = t_less_equal},
    {"gt.Tensor gt.Scalar greater.Tensor greater.Scalar", stored_binary, .binary = math_greater},
    {"ge.Tensor ge.Scalar greater_equal.Tensor greater_equal.Scalar", stored_binary,
     .binary = math_greater_equal},
    {"__and__.Tensor __and__.Scalar __iand__.Tensor __iand__.Scalar bitwise_and.Tensor "
     "bitwise_and.Scalar bitwise_and.Scalar_Tensor",
     bitwise, FN_AND},
    {"__or__.Tensor __or__.Scalar __ior__.Tensor __ior__.Scalar bitwise_or.Tensor "
     "bitwise_or.Scalar bitwise_or.Scalar_Tensor",
     bitwise, FN_OR},
    {"__xor__.Tensor __xor__.Scalar __ixor__.Tensor __ixor__.Scalar bitwise_xor.Tensor "
     "bitwise_xor.Scalar bitwise_xor.Scalar_Tensor",
     bitwise, FN_XOR},
    {"__lshift__.Tensor __lshift__.Scalar __ilshift__.Tensor __ilshift__.Scalar "
     "bitwise_left_shift.Tensor bitwise_left_shift.Tensor_Scalar bitwise_left_shift.Scalar_Tensor",
     binary, .binary = t_shift_left},
    {"__rshift__.Tensor __rshift__.Scalar __irshift__.Tensor __irshift__.Scalar "
     "bitwise_right_shift.Tensor bitwise_right_shift.Tensor_Scalar "
     "bitwise_right_shift.Scalar_Tensor",
     binary, .binary = t_shift_right},
    {"logical_and", logical, FN_AND},
    {"logical_or", logical, FN_OR},
    {"logical_xor", logical, FN_XOR},
    {"logical_not", logical_not},
    {"where.self where.ScalarSelf where.ScalarOther where.Scalar", where},
    {"masked_fill.Scalar masked_fill.Tensor", masked_fill},
    {"to.dtype to.device to.dtype_layout _to_copy to.other type_as", convert},
    {0},
};
