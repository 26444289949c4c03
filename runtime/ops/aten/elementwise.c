// ATen: arithmetic, comparisons, bits and casts.
#include "runtime/ops/math/elementwise.h"
#include "runtime/ops/aten/aten.h"

typedef Tensor *(*Operation)(Eval *, Tensor *, Tensor *);

typedef enum Binary {
    ADD,
    SUB,
    REVERSE_SUB,
    MUL,
    POW,
    MAXIMUM,
    MINIMUM,
    FMAX,
    FMIN,
    LEFT,
    RIGHT
} Binary;

static Tensor *binary(Eval *e, Call *c)
{
    static const Operation BINARY[] = {t_add,     t_sub,        t_sub,        t_mul,
                                       t_pow,     t_maximum,    t_minimum,    math_fmax,
                                       math_fmin, t_shift_left, t_shift_right};
    Binary which = (Binary)c->op->variant;
    Tensor *self = call_tensor(c, "self"),
           *other = call_tensor(c, which == POW ? "exponent" : "other");
    aten_unify(e, &self, &other);
    Tensor *a = which == REVERSE_SUB ? other : self, *b = which == REVERSE_SUB ? self : other;
    const Arg *alpha = call_arg(c, "alpha");
    if (alpha && (alpha->kind == ARG_VALUE || call_float_or(c, "alpha", 1) != 1))
        b = t_may_round(e, t_mul(e, b, t_cast(e, call_tensor(c, "alpha"), b->dtype)));
    return BINARY[which](e, a, b);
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

typedef enum Quotient { TRUE_DIV, TRUNC_DIV, FLOOR_DIV } Quotient;

static Tensor *divide(Eval *e, Call *c)
{
    Tensor *a = call_tensor(c, "self"), *b = call_tensor(c, "other");
    aten_unify(e, &a, &b);
    int mode = call_arg(c, "rounding_mode")
                   ? TRUNC_DIV + call_choice(c, "rounding_mode", "trunc floor")
                   : c->op->variant;
    if (mode == TRUE_DIV)
        return t_div(e, aten_as_float(e, a), aten_as_float(e, b));
    return (mode == TRUNC_DIV ? math_trunc_div : math_floor_div)(e, a, b);
}

// Unlike in arithmetic, a plain number is first rounded to the dtype.
static void read_stored_pair(Eval *e, Call *c, Tensor **a, Tensor **b)
{
    Tensor *pair[] = {call_tensor(c, "self"), call_tensor(c, "other")};
    DType dtype = aten_promote(pair, 2);
    *a = aten_stored_as(e, pair[0], dtype);
    *b = aten_stored_as(e, pair[1], dtype);
}

static Tensor *rest_of_division(Eval *e, Call *c)
{
    Tensor *a, *b;
    read_stored_pair(e, c, &a, &b);
    return (c->op->variant == FLOOR_DIV ? t_modulo : t_remainder)(e, a, b);
}

typedef enum Real { ATAN2, HYPOT, COPY_SIGN, LOG_ADD_EXP, X_LOG_Y } Real;

// These give a float even for integers.
static Tensor *real_binary(Eval *e, Call *c)
{
    static const Operation REAL[] = {t_atan2, t_hypot, math_copy_sign, math_log_add_exp,
                                     math_x_log_y};
    Tensor *a = call_tensor(c, "self"), *b = call_tensor(c, "other"),
           *out = call_optional(c, "out");
    DType dtype = aten_promote((Tensor *[]){a, b}, 2);
    dtype = dtype_is_float(dtype) ? dtype : DTYPE_F32;
    Tensor *y = REAL[c->op->variant](e, aten_stored_as(e, a, dtype), aten_stored_as(e, b, dtype));
    return out ? t_cast(e, t_finish(e, y), out->dtype) : y;
}

// Gives all three one dtype.
static void unify_three(Eval *e, Tensor *operands[3])
{
    DType dtype = aten_promote(operands, 3);
    for (int i = 0; i < 3; i++)
        operands[i] = t_cast(e, operands[i], dtype);
}

// self + value·tensor1 times or over tensor2.
static Tensor *add_scaled(Eval *e, Call *c, Operation combine)
{
    Tensor *x[] = {call_tensor(c, "self"), call_tensor(c, "tensor1"), call_tensor(c, "tensor2")},
           *value = call_optional(c, "value");
    unify_three(e, x);
    if (value)
        x[1] = t_may_round(e, t_mul(e, x[1], t_cast(e, value, x[1]->dtype)));
    return t_add(e, x[0], t_may_round(e, combine(e, x[1], x[2])));
}

static Tensor *add_product(Eval *e, Call *c)
{
    return add_scaled(e, c, t_mul);
}

static Tensor *add_quotient(Eval *e, Call *c)
{
    return add_scaled(e, c, t_div);
}

static Tensor *lerp(Eval *e, Call *c)
{
    Tensor *x[] = {call_tensor(c, "self"), call_tensor(c, "end"), call_tensor(c, "weight")};
    unify_three(e, x);
    return math_lerp(e, x[0], x[1], x[2]);
}

typedef enum Comparison { EQ, NE, LT, LE, GT, GE } Comparison;

static Tensor *compare(Eval *e, Call *c)
{
    Tensor *a, *b;
    read_stored_pair(e, c, &a, &b);
    switch ((Comparison)c->op->variant) {
    case EQ: return t_equal(e, a, b);
    case NE: return t_not(e, t_equal(e, a, b));
    case LT: return t_less(e, a, b);
    case LE: return t_less_equal(e, a, b);
    case GT: return t_less(e, b, a);
    default: return t_less_equal(e, b, a);
    }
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
    {"add.Tensor add.Scalar", binary, ADD},
    {"sub.Tensor sub.Scalar subtract.Tensor subtract.Scalar", binary, SUB},
    {"rsub.Tensor rsub.Scalar", binary, REVERSE_SUB},
    {"mul.Tensor mul.Scalar multiply.Tensor multiply.Scalar", binary, MUL},
    {"div.Tensor div.Scalar divide.Tensor divide.Scalar true_divide.Tensor true_divide.Scalar",
     divide},
    {"div.Tensor_mode div.Scalar_mode divide.Tensor_mode divide.Scalar_mode", divide},
    {"floor_divide floor_divide.Scalar", divide, FLOOR_DIV},
    {"fmod.Tensor fmod.Scalar", rest_of_division, TRUNC_DIV},
    {"remainder.Tensor remainder.Scalar remainder.Scalar_Tensor", rest_of_division, FLOOR_DIV},
    {"addcmul", add_product},
    {"addcdiv", add_quotient},
    {"lerp.Tensor lerp.Scalar", lerp},
    {"square", square},
    {"pow.Tensor_Scalar", power_of_number, POW},
    {"pow.Tensor_Tensor pow.Scalar", binary, POW},
    {"maximum max.other", binary, MAXIMUM},
    {"minimum min.other", binary, MINIMUM},
    {"fmax", binary, FMAX},
    {"fmin", binary, FMIN},
    {"atan2 atan2.out arctan2", real_binary, ATAN2},
    {"hypot", real_binary, HYPOT},
    {"copysign.Tensor copysign.Scalar", real_binary, COPY_SIGN},
    {"logaddexp", real_binary, LOG_ADD_EXP},
    {"xlogy.Tensor special_xlogy", real_binary, X_LOG_Y},
    {"isclose", is_close},
    {"eq.Tensor eq.Scalar", compare, EQ},
    {"ne.Tensor ne.Scalar not_equal.Tensor not_equal.Scalar", compare, NE},
    {"lt.Tensor lt.Scalar less.Tensor less.Scalar", compare, LT},
    {"le.Tensor le.Scalar less_equal.Tensor less_equal.Scalar", compare, LE},
    {"gt.Tensor gt.Scalar greater.Tensor greater.Scalar", compare, GT},
    {"ge.Tensor ge.Scalar greater_equal.Tensor greater_equal.Scalar", compare, GE},
    {"__and__.Tensor __and__.Scalar __iand__.Tensor __iand__.Scalar "
     "bitwise_and.Tensor bitwise_and.Scalar bitwise_and.Scalar_Tensor",
     bitwise, FN_AND},
    {"__or__.Tensor __or__.Scalar __ior__.Tensor __ior__.Scalar "
     "bitwise_or.Tensor bitwise_or.Scalar bitwise_or.Scalar_Tensor",
     bitwise, FN_OR},
    {"__xor__.Tensor __xor__.Scalar __ixor__.Tensor __ixor__.Scalar "
     "bitwise_xor.Tensor bitwise_xor.Scalar bitwise_xor.Scalar_Tensor",
     bitwise, FN_XOR},
    {"__lshift__.Tensor __lshift__.Scalar __ilshift__.Tensor __ilshift__.Scalar "
     "bitwise_left_shift.Tensor bitwise_left_shift.Tensor_Scalar bitwise_left_shift.Scalar_Tensor",
     binary, LEFT},
    {"__rshift__.Tensor __rshift__.Scalar __irshift__.Tensor __irshift__.Scalar "
     "bitwise_right_shift.Tensor bitwise_right_shift.Tensor_Scalar "
     "bitwise_right_shift.Scalar_Tensor",
     binary, RIGHT},
    {"logical_and", logical, FN_AND},
    {"logical_or", logical, FN_OR},
    {"logical_xor", logical, FN_XOR},
    {"logical_not", logical_not},
    {"where.self where.ScalarSelf where.ScalarOther where.Scalar", where},
    {"masked_fill.Scalar masked_fill.Tensor", masked_fill},
    {"to.dtype to.device to.dtype_layout _to_copy", convert},
    {"to.other type_as", convert},
    {0},
};
