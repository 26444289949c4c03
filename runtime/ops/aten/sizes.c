// The plain numbers of an FX graph: sizes, items of tensors, and Python's arithmetic on them.
#include "runtime/ops/aten/aten.h"
#include "runtime/ops/math/elementwise.h"
#include "runtime/tensor/symbolic.h"

static Tensor *as_number(Eval *e, Tensor *x)
{
    DType dtype = x->dtype == DTYPE_BOOL ? DTYPE_BOOL : t_is_float(x) ? DTYPE_F64 : DTYPE_I64;
    Tensor *number = t_cast(e, t_reshape(e, x, &(Shape){0}), dtype);
    number->weak = true;
    return number;
}

static Tensor *size(Eval *e, Call *c)
{
    Held self = call_held(c, call_arg(c, "self"));
    Shape shape = held_type(&self).shape;
    if (self.kind > HOLDS_COMPLEX)
        return eval_fail(e, "its operand is no tensor");
    return t_int(e, call_arg(c, "dim") ? shape.dims[eval_axis(e, call_int(c, "dim"), shape.rank)]
                                       : record_span(&e->record, &shape, 0, shape.rank));
}

static Tensor *item(Eval *e, Call *c)
{
    return as_number(e, call_tensor(c, "self"));
}

// The graph's types already say what these assert.
static Tensor *no_result(Eval *e, Call *c)
{
    (void)e;
    (void)c;
    return NULL;
}

typedef enum Arithmetic { ADD, SUB, MUL, FLOOR_DIV, MOD, MAXIMUM, MINIMUM, POW } Arithmetic;

static Dim whole_power(Symbols *symbols, Dim base, Dim exponent)
{
    Dim power = dim_is_known(exponent) && exponent >= 0 && exponent < 64 ? 1 : DIM_UNKNOWN;
    for (Dim i = 0; power != DIM_UNKNOWN && i < exponent; i++)
        power = dim_mul(symbols, power, base);
    return power;
}

static Tensor *real_arithmetic(Eval *e, Call *c)
{
    Tensor *a = t_cast(e, call_tensor(c, "a"), DTYPE_F64);
    return as_number(e, c->op->binary(e, a, t_cast(e, call_tensor(c, "b"), DTYPE_F64)));
}

// Whole numbers may be symbolic, and must not wrap.
static Tensor *arithmetic(Eval *e, Call *c)
{
    static const DimFunction ON_WHOLES[] = {dim_add,         dim_sub, dim_mul, dim_div,
                                            symbolic_modulo, dim_max, dim_min, whole_power};
    if (t_is_float(call_tensor(c, "a")) || t_is_float(call_tensor(c, "b")))
        return real_arithmetic(e, c);
    Dim result = ON_WHOLES[c->op->variant](e->record.symbols, call_int(c, "a"), call_int(c, "b"));
    if (!dim_is_known(result) && e->rules.mode != MODE_SHAPES)
        return eval_fail(e, "it overflows or divides by zero");
    return t_int(e, result);
}

static Tensor *negate(Eval *e, Call *c)
{
    return as_number(e, t_neg(e, call_tensor(c, "a")));
}

static Tensor *relate(Eval *e, Call *c)
{
    Tensor *a = call_tensor(c, "a"), *b = call_tensor(c, "b");
    DType dtype = t_is_float(a) || t_is_float(b) ? DTYPE_F64 : DTYPE_I64;
    return as_number(e, c->op->binary(e, t_cast(e, a, dtype), t_cast(e, b, dtype)));
}

static Tensor *bitwise(Eval *e, Call *c)
{
    return as_number(
        e, t_bitwise(e, (Function)c->op->variant, call_tensor(c, "a"), call_tensor(c, "b")));
}

static Tensor *invert(Eval *e, Call *c)
{
    return as_number(e, t_not(e, t_cast(e, call_tensor(c, "a"), DTYPE_BOOL)));
}

static Tensor *to_float(Eval *e, Call *c)
{
    return as_number(e, t_cast(e, call_tensor(c, "a"), DTYPE_F64));
}

static Tensor *to_whole(Eval *e, Call *c)
{
    return as_number(e, t_cast(e, t_round_whole(e, FN_TRUNC, call_tensor(c, "a")), DTYPE_I64));
}

const Operator FX_NUMBERS[] = {
    {"aten.sym_size.int aten.sym_numel", size},
    {"aten.item aten._local_scalar_dense", item},
    {"aten._assert_tensor_metadata", no_result},
    {"operator.add", arithmetic, ADD, .binary = t_add},
    {"operator.sub", arithmetic, SUB, .binary = t_sub},
    {"operator.mul", arithmetic, MUL, .binary = t_mul},
    {"operator.floordiv", arithmetic, FLOOR_DIV, .binary = math_floor_div},
    {"operator.mod", arithmetic, MOD, .binary = t_modulo},
    {"operator.truediv", real_arithmetic, .binary = t_div},
    {"operator.pow", arithmetic, POW, .binary = t_pow},
    {"operator.neg", negate},
    {"operator.eq", relate, .binary = t_equal},
    {"operator.ne", relate, .binary = math_not_equal},
    {"operator.lt", relate, .binary = t_less},
    {"operator.le", relate, .binary = t_less_equal},
    {"operator.gt", relate, .binary = math_greater},
    {"operator.ge", relate, .binary = math_greater_equal},
    {"operator.and_", bitwise, FN_AND},
    {"operator.or_", bitwise, FN_OR},
    {"torch.sym_max", arithmetic, MAXIMUM, .binary = t_maximum},
    {"torch.sym_min", arithmetic, MINIMUM, .binary = t_minimum},
    {"torch.sym_not", invert},
    {"torch.sym_float", to_float},
    {"math.trunc", to_whole},
    {0},
};
