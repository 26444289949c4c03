// Elementwise arithmetic: each input's noise goes through the derivative, and the operation adds
// its own rounding at the working precision.
#include "runtime/tensor/elementwise.h"
#include "runtime/tensor/rerun.h"
#include "runtime/tensor/symbolic.h"

static Format working(const Eval *e, DType dtype)
{
    return rules_working(&e->rules, dtype);
}

static bool divides(Function function)
{
    return function == FN_INT_DIV || function == FN_UINT_DIV || function == FN_INT_REM ||
           function == FN_UINT_REM || function == FN_INT_MODULO;
}

static Tensor *integer_arithmetic(Eval *e, Function function, DimFunction on_dims, Tensor *a,
                                  Tensor *b)
{
    Record *r = &e->record;
    if (on_dims && (t_is_symbolic(a) || t_is_symbolic(b)))
        return symbolic_map(e, on_dims, a, b, a->dtype);
    Expr *value = MAP(r, function, a->value, b->value);
    if (dtype_traits(a->dtype).bits < 64)
        value = MAP(r, FN_WRAP_TO, value, expr_int(r, a->dtype));
    Expr *noise = noise_add(e, t_noise(e, a), t_noise(e, b));
    if (divides(function) && !b->constant) // by zero, a CPU traps and a GPU gives anything
        noise = noise_add(e, noise,
                          MAP(r, FN_SELECT, b->value, expr_float(r, 0), expr_float(r, INFINITY)));
    return t_result(e, a->dtype, value, noise);
}

// A fused multiply-add does not round the product, though the engine may also hand that out,
// rounded. In another order of a sum, each addend may be part of a total that is rounded.
static Expr *noise_of_addend(Eval *e, const Tensor *x)
{
    Expr *noise = t_noise(e, x);
    if (eval_has_budget(e) && !x->constant && eval_has_term(e, TERM_REGROUPED_SUM))
        return noise_rounded(e, x->value, noise, working(e, x->dtype), 2);
    return eval_has_budget(e) && x->is_product && !noise && eval_has_term(e, TERM_FUSED_PRODUCT)
               ? noise_ieee_rounded(e, x->value, NULL, working(e, x->dtype))
               : noise;
}

// `y` is `a` times `b`, or times its reciprocal.
static Tensor *as_product(Tensor *y, const Tensor *a, const Tensor *b)
{
    y->is_product = true;
    y->from_fp8 = a->from_fp8 || b->from_fp8;
    return y;
}

static Tensor *add_or_subtract(Eval *e, bool adds, Tensor *a, Tensor *b)
{
    DType dtype = t_unify(e, &a, &b);
    if (!t_is_float(a))
        return integer_arithmetic(e, adds ? FN_INT_ADD : FN_INT_SUB, adds ? dim_add : dim_sub, a,
                                  b);
    rerun_operands(e, &a, &b);
    Expr *value = MAP(&e->record, adds ? FN_ADD : FN_SUB, a->value, b->value);
    Expr *carried = noise_add(e, noise_of_addend(e, a), noise_of_addend(e, b));
    return t_result(e, dtype, value, noise_ieee_rounded(e, value, carried, working(e, dtype)));
}

Tensor *t_add(Eval *e, Tensor *a, Tensor *b)
{
    return add_or_subtract(e, true, a, b);
}

Tensor *t_sub(Eval *e, Tensor *a, Tensor *b)
{
    return add_or_subtract(e, false, a, b);
}

Tensor *t_mul(Eval *e, Tensor *a, Tensor *b)
{
    Record *r = &e->record;
    DType dtype = t_unify(e, &a, &b);
    if (!t_is_float(a))
        return integer_arithmetic(e, FN_INT_MUL, dim_mul, a, b);
    rerun_operands(e, &a, &b);
    Expr *value = MAP(r, FN_MUL, a->value, b->value), *from_a = t_noise(e, a),
         *from_b = a == b ? from_a : t_noise(e, b);
    Expr *carried = NULL;
    if (a != b)
        carried =
            noise_add(e, noise_scaled(e, b->value, from_a), noise_scaled(e, a->value, from_b));
    else if (from_a) // the two errors are one
        carried = noise_scaled(e, MAP(r, FN_ADD, a->value, a->value), from_a);
    // Where both factors are near zero, the product of the errors is all that there is.
    if (from_a && from_b)
        carried = noise_add(
            e, carried, MAP(r, FN_MUL, MAP(r, FN_MUL, from_a, from_b), expr_float(r, SCORE_LIMIT)));
    return as_product(
        t_result(e, dtype, value, noise_ieee_rounded(e, value, carried, working(e, dtype))), a, b);
}

Tensor *t_div(Eval *e, Tensor *a, Tensor *b)
{
    Record *r = &e->record;
    DType dtype = t_unify(e, &a, &b);
    if (!t_is_float(a))
        return integer_arithmetic(e, dtype == DTYPE_U64 ? FN_UINT_DIV : FN_INT_DIV, dim_div, a, b);
    rerun_operands(e, &a, &b);
    Expr *value = MAP(r, FN_DIV, a->value, b->value);
    if (!eval_has_budget(e))
        return t_result(e, dtype, value, NULL);
    Expr *relative = noise_add(e, t_noise(e, a), noise_scaled(e, value, t_noise(e, b)));
    Expr *carried = noise_through(e, MAP(r, FN_RECIPROCAL, b->value), relative);
    // Two roundings, since a kernel may multiply by the reciprocal.
    return as_product(
        t_result(e, dtype, value, noise_rounded(e, value, carried, working(e, dtype), 2)), a, b);
}

// A remainder is exact, but it jumps by `b` wherever `a` passes a multiple of that.
static Tensor *with_remainder_noise(Eval *e, Tensor *a, Tensor *b, Expr *rest, bool jumps_at_zero)
{
    Record *r = &e->record;
    Expr *quotient = MAP(r, FN_DIV, MAP(r, FN_SUB, a->value, rest), b->value);
    Expr *by_divisor = t_noise(e, b), *noise = t_noise(e, a);
    if (!noise && !by_divisor)
        return t_result(e, a->dtype, rest, NULL);
    Expr *nearest = MAP(r, FN_RINT, MAP(r, FN_DIV, a->value, b->value));
    Expr *is_tie = noise_spans(e, MAP(r, FN_SUB, a->value, MAP(r, FN_MUL, nearest, b->value)),
                               noise_add(e, noise, noise_scaled(e, nearest, by_divisor)));
    if (!jumps_at_zero)
        is_tie = MAP(r, FN_AND, is_tie, MAP(r, FN_LESS, expr_float(r, 0), MAP(r, FN_ABS, nearest)));
    // It goes from near zero to near the divisor's size, or back, and keeps its sign.
    Expr *size = MAP(r, FN_ABS, b->value), *signed_as = jumps_at_zero ? b->value : a->value;
    Expr *is_small = MAP(r, FN_LESS, MAP(r, FN_ABS, MAP(r, FN_ADD, rest, rest)), size);
    Expr *rises = MAP(r, FN_XOR, is_small, MAP(r, FN_LESS, signed_as, expr_float(r, 0)));
    noise = noise_add(e, noise, noise_scaled(e, quotient, by_divisor));
    return with_jump(e, t_result(e, a->dtype, rest, noise), is_tie,
                     MAP(r, FN_SELECT, rises, size, MAP(r, FN_NEG, size)));
}

// With `floors` it has the sign of `b`, and otherwise that of `a`.
static Tensor *remainder_of(Eval *e, Tensor *a, Tensor *b, bool floors)
{
    DType dtype = t_unify(e, &a, &b);
    Function on_signed = floors ? FN_INT_MODULO : FN_INT_REM;
    if (!t_is_float(a))
        return integer_arithmetic(e, dtype == DTYPE_U64 ? FN_UINT_REM : on_signed,
                                  floors ? symbolic_modulo : symbolic_remainder, a, b);
    Expr *value = MAP(&e->record, floors ? FN_MODULO : FN_FMOD, a->value, b->value);
    return with_remainder_noise(e, a, b, value, floors);
}

Tensor *t_remainder(Eval *e, Tensor *a, Tensor *b)
{
    return remainder_of(e, a, b, false);
}

Tensor *t_modulo(Eval *e, Tensor *a, Tensor *b)
{
    return remainder_of(e, a, b, true);
}

static Tensor *shift(Eval *e, Function function, Tensor *x, Tensor *count)
{
    DType dtype = t_unify(e, &x, &count);
    if (t_is_float(x))
        return eval_fail(e, "its operands are %s, and must be integers", dtype_name(dtype));
    return integer_arithmetic(e, function, NULL, x, count);
}

Tensor *t_shift_left(Eval *e, Tensor *x, Tensor *count)
{
    return shift(e, FN_SHIFT_LEFT, x, count);
}

Tensor *t_shift_right(Eval *e, Tensor *x, Tensor *count)
{
    return shift(e, x->dtype == DTYPE_U64 ? FN_UINT_SHIFT_RIGHT : FN_SHIFT_RIGHT, x, count);
}

// Kernels multiply for these, and so do we: it is many times faster than pow.
static int small_whole_exponent(Eval *e, Tensor *exponent)
{
    if (!exponent->constant || exponent->noise || exponent->value->kind == EXPR_UNKNOWN ||
        shape_count(t_shape(exponent)) != 1)
        return 0;
    double value = exponent->value->array.symbolic ? 0 : t_read_double(e, exponent, 0);
    return value == 2 || value == 3 ? (int)value : 0;
}

Tensor *t_pow(Eval *e, Tensor *base, Tensor *exponent)
{
    Record *r = &e->record;
    int whole = small_whole_exponent(e, exponent);
    DType dtype = t_unify(e, &base, &exponent);
    if (!t_is_float(base))
        return integer_arithmetic(e, FN_INT_POW, NULL, base, exponent);
    Shape shape = record_broadcast(r, t_shape(base), t_shape(exponent));
    Expr *x = expr_broadcast(r, base->value, &shape), *p = exponent->value,
         *square = MAP(r, FN_MUL, x, x);
    if (whole == 2)
        return t_broadcast(e, t_mul(e, base, base), &shape);
    Expr *value = whole ? MAP(r, FN_MUL, square, x) : MAP(r, FN_POW, x, p);
    if (!eval_has_budget(e))
        return t_result(e, dtype, value, NULL);

    Expr *zero = expr_float(r, 0),
         *lower = whole ? square : MAP(r, FN_POW, x, MAP(r, FN_SUB, p, expr_float(r, 1)));
    Expr *by_base = MAP(r, FN_SELECT, MAP(r, FN_EQUAL, p, zero), zero, MAP(r, FN_MUL, p, lower));
    Expr *noise = noise_through(e, by_base, t_noise(e, base));
    if (whole) { // the square on the way may be stored
        noise = noise_rounded(e, value, noise, rules_storage(&e->rules, dtype), 1);
    } else { // as exp(p·log x), whose product is rounded
        Expr *by_exponent = MAP(r, FN_MUL, value, MAP(r, FN_LOG, MAP(r, FN_ABS, x)));
        noise = noise_add(
            e, noise,
            noise_scaled(e, by_exponent,
                         noise_rounded(e, p, t_noise(e, exponent), working(e, dtype), 1)));
    }
    return t_result(e, dtype, value,
                    noise_rounded(e, value, noise, working(e, dtype), LIBM_ROUNDINGS));
}

Tensor *t_neg(Eval *e, Tensor *x)
{
    if (!t_is_float(x))
        return t_sub(e, t_int(e, 0), x);
    return t_with(e, x, MAP(&e->record, FN_NEG, x->value), x->noise);
}

Tensor *t_abs(Eval *e, Tensor *x)
{
    if (t_is_float(x))
        return t_with(e, x, MAP(&e->record, FN_ABS, x->value), x->noise);
    return dtype_traits(x->dtype).kind == KIND_SIGNED ? t_maximum(e, x, t_neg(e, x)) : x;
}
