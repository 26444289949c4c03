// ATen: arithmetic, comparisons, activations and casts.
#include "runtime/ops/aten/aten.h"

typedef enum Binary { ADD, SUB, REVERSE_SUB, MUL, POW, MAXIMUM, MINIMUM } Binary;

static Tensor *binary(Eval *e, Call *c)
{
    static Tensor *(*const BINARY[])(Eval *, Tensor *, Tensor *) = {
        t_add, t_sub, t_sub, t_mul, t_pow, t_maximum, t_minimum};
    Binary which = (Binary)c->op->variant;
    Tensor *self = call_tensor(c, "self"),
           *other = call_tensor(c, which == POW ? "exponent" : "other");
    aten_unify(e, &self, &other);
    Tensor *a = which == REVERSE_SUB ? other : self, *b = which == REVERSE_SUB ? self : other;
    const Arg *alpha = call_arg(c, "alpha");
    if (alpha && (alpha->kind == ARG_VALUE || call_float(c, "alpha", 1) != 1))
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

static Tensor *divide(Eval *e, Call *c)
{
    Tensor *a = call_tensor(c, "self"), *b = call_tensor(c, "other");
    aten_unify(e, &a, &b);
    return t_div(e, aten_as_float(e, a), aten_as_float(e, b));
}

typedef enum Comparison { EQ, NE, LT, LE, GT, GE } Comparison;

static Tensor *compare(Eval *e, Call *c)
{
    Tensor *a = call_tensor(c, "self"), *b = call_tensor(c, "other");
    DType dtype = aten_promote((Tensor *[]){a, b}, 2);
    a = aten_stored_as(e, a, dtype);
    b = aten_stored_as(e, b, dtype);
    switch ((Comparison)c->op->variant) {
    case EQ: return t_equal(e, a, b);
    case NE: return t_not(e, t_equal(e, a, b));
    case LT: return t_less(e, a, b);
    case LE: return t_less_equal(e, a, b);
    case GT: return t_less(e, b, a);
    default: return t_less_equal(e, b, a);
    }
}

static Tensor *bitwise(Eval *e, Call *c)
{
    Tensor *a = call_tensor(c, "self"), *b = call_tensor(c, "other");
    aten_unify(e, &a, &b);
    return t_bitwise(e, (Function)c->op->variant, a, b);
}

static Tensor *logical_not(Eval *e, Call *c)
{
    return t_not(e, t_cast(e, call_tensor(c, "self"), DTYPE_BOOL));
}

static Tensor *smooth(Eval *e, Call *c)
{
    return t_apply(e, (Function)c->op->variant, aten_as_float(e, call_tensor(c, "self")));
}

typedef enum Unary { NEG, ABS, NOT, IS_NAN, RELU, SILU } Unary;

static Tensor *unary(Eval *e, Call *c)
{
    static Tensor *(*const UNARY[])(Eval *, Tensor *) = {t_neg,    t_abs,     t_not,
                                                         t_is_nan, math_relu, math_silu};
    return UNARY[c->op->variant](e, call_tensor(c, "self"));
}

static Tensor *leaky_relu(Eval *e, Call *c)
{
    return math_leaky_relu(e, call_tensor(c, "self"), call_float(c, "negative_slope", 0.01));
}

static Tensor *elu(Eval *e, Call *c)
{
    return math_elu(e, call_tensor(c, "self"), call_float(c, "alpha", 1), call_float(c, "scale", 1),
                    call_float(c, "input_scale", 1));
}

static Tensor *gelu(Eval *e, Call *c)
{
    return math_gelu(e, call_tensor(c, "self"), call_choice(c, "approximate", "none tanh"));
}

static Tensor *where(Eval *e, Call *c)
{
    Tensor *a = call_tensor(c, "self"), *b = call_tensor(c, "other");
    DType dtype = aten_promote((Tensor *[]){a, b}, 2);
    return t_where(e, call_tensor(c, "condition"), aten_stored_as(e, a, dtype),
                   aten_stored_as(e, b, dtype));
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
    return t_cast(e, x, call_dtype(c, "dtype", like ? like->dtype : x->dtype));
}

static Tensor *dropout(Eval *e, Call *c)
{
    if (call_int(c, "train", 0) && call_float(c, "p", 0) > 0)
        return eval_unsupported(e, "dropout in training mode is random");
    return call_tensor(c, "self");
}

const Operator ATEN_ELEMENTWISE[] = {
    {"add.Tensor add.Scalar", "self other alpha", binary, ROLE_ADDS, ADD},
    {"sub.Tensor sub.Scalar", "self other alpha", binary, .variant = SUB},
    {"rsub.Tensor rsub.Scalar", "self other alpha", binary, .variant = REVERSE_SUB},
    {"mul.Tensor mul.Scalar", "self other", binary, .variant = MUL},
    {"div.Tensor div.Scalar", "self other", divide},
    {"pow.Tensor_Scalar", "self exponent", power_of_number, .variant = POW},
    {"pow.Tensor_Tensor pow.Scalar", "self exponent", binary, .variant = POW},
    {"maximum", "self other", binary, .variant = MAXIMUM},
    {"minimum", "self other", binary, .variant = MINIMUM},
    {"eq.Tensor eq.Scalar", "self other", compare, .variant = EQ},
    {"ne.Tensor ne.Scalar", "self other", compare, .variant = NE},
    {"lt.Tensor lt.Scalar", "self other", compare, .variant = LT},
    {"le.Tensor le.Scalar", "self other", compare, .variant = LE},
    {"gt.Tensor gt.Scalar", "self other", compare, .variant = GT},
    {"ge.Tensor ge.Scalar", "self other", compare, .variant = GE},
    {"__and__.Tensor __and__.Scalar __iand__.Tensor __iand__.Scalar "
     "bitwise_and.Tensor bitwise_and.Scalar",
     "self other", bitwise, .variant = FN_AND},
    {"__or__.Tensor __or__.Scalar __ior__.Tensor __ior__.Scalar "
     "bitwise_or.Tensor bitwise_or.Scalar",
     "self other", bitwise, .variant = FN_OR},
    {"__xor__.Tensor __xor__.Scalar __ixor__.Tensor __ixor__.Scalar "
     "bitwise_xor.Tensor bitwise_xor.Scalar",
     "self other", bitwise, .variant = FN_XOR},
    {"bitwise_not", "self", unary, .variant = NOT},
    {"logical_not", "self", logical_not},
    {"isnan", "self", unary, .variant = IS_NAN},
    {"neg", "self", unary, .variant = NEG},
    {"abs", "self", unary, .variant = ABS},
    {"relu", "self", unary, .variant = RELU},
    {"silu", "self", unary, .variant = SILU},
    {"exp", "self", smooth, .variant = FN_EXP},
    {"log", "self", smooth, .variant = FN_LOG},
    {"sqrt", "self", smooth, .variant = FN_SQRT},
    {"rsqrt", "self", smooth, .variant = FN_RSQRT},
    {"reciprocal", "self", smooth, .variant = FN_RECIPROCAL},
    {"sin", "self", smooth, .variant = FN_SIN},
    {"cos", "self", smooth, .variant = FN_COS},
    {"tanh", "self", smooth, .variant = FN_TANH},
    {"sigmoid", "self", smooth, .variant = FN_SIGMOID},
    {"erf", "self", smooth, .variant = FN_ERF},
    {"leaky_relu", "self negative_slope", leaky_relu},
    {"elu", "self alpha scale input_scale", elu},
    {"gelu", "self approximate", gelu},
    {"where.self where.ScalarSelf where.ScalarOther where.Scalar", "condition self other", where,
     ROLE_MOVES},
    {"masked_fill.Scalar masked_fill.Tensor", "self mask value", masked_fill, ROLE_MOVES},
    {"to.dtype to.device to.dtype_layout _to_copy",
     "self | dtype layout device pin_memory non_blocking copy memory_format", convert, ROLE_MOVES},
    {"to.other type_as", "self other | non_blocking copy memory_format", convert, ROLE_MOVES},
    {"dropout", "self | p train", dropout, ROLE_MOVES},
    {0},
};
