// Elementwise arithmetic: each input's noise goes through the derivative, and the operation adds
// its own rounding at the working precision.
#include "runtime/tensor/noise.h"

typedef Dim (*DimFunction)(Symbols *, Dim, Dim);

static Format working(const Eval *e, DType dtype)
{
    return rules_working(&e->rules, dtype);
}

// Arithmetic on shapes that hold symbols, element by element on the host.
static Tensor *symbolic_arithmetic(Eval *e, DimFunction function, Tensor *a, Tensor *b)
{
    Shape shape = record_broadcast(&e->record, t_shape(a), t_shape(b));
    if (!shape_is_static(&shape) || shape_count(&shape) > MAX_SHAPE_ELEMENTS)
        return t_unknown(e, a->dtype, &shape);
    Ints left = t_read_ints(e, t_broadcast(e, a, &shape)),
         right = t_read_ints(e, t_broadcast(e, b, &shape));
    for (int i = 0; i < MIN(left.count, right.count); i++)
        left.items[i] = function(e->record.symbols, left.items[i], right.items[i]);
    Tensor *result = t_reshape(e, t_ints(e, left), &shape);
    result->dtype = a->dtype;
    return result;
}

static Tensor *integer_arithmetic(Eval *e, Function function, DimFunction on_dims, Tensor *a,
                                  Tensor *b)
{
    Record *r = &e->record;
    if (on_dims && (a->value->array.symbolic || b->value->array.symbolic))
        return symbolic_arithmetic(e, on_dims, a, b);
    Expr *value = MAP(r, function, a->value, b->value);
    if (dtype_traits(a->dtype).bits < 64)
        value = MAP(r, FN_WRAP_TO, value, expr_int(r, a->dtype));
    return t_result(e, a->dtype, value, noise_add(e, t_noise(e, a), t_noise(e, b)));
}

static Tensor *add_or_subtract(Eval *e, bool adds, Tensor *a, Tensor *b)
{
    DType dtype = t_unify(e, &a, &b);
    if (!t_is_float(a))
        return integer_arithmetic(e, adds ? FN_INT_ADD : FN_INT_SUB, adds ? dim_add : dim_sub, a,
                                  b);
    Expr *value = MAP(&e->record, adds ? FN_ADD : FN_SUB, a->value, b->value);
    Expr *carried = noise_add(e, t_noise(e, a), t_noise(e, b));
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

// An infinite factor makes the product exact, whatever the noise of the other.
static Expr *scaled_noise(Eval *e, Expr *factor, Expr *noise)
{
    return noise ? MAP(&e->record, FN_SCALE_NOISE, factor, noise) : NULL;
}

Tensor *t_mul(Eval *e, Tensor *a, Tensor *b)
{
    Record *r = &e->record;
    DType dtype = t_unify(e, &a, &b);
    if (!t_is_float(a))
        return integer_arithmetic(e, FN_INT_MUL, dim_mul, a, b);
    Expr *value = MAP(r, FN_MUL, a->value, b->value), *from_a = t_noise(e, a),
         *from_b = a == b ? from_a : t_noise(e, b);
    Expr *carried = NULL;
    if (a != b)
        carried =
            noise_add(e, scaled_noise(e, b->value, from_a), scaled_noise(e, a->value, from_b));
    else if (from_a) // the two errors are one
        carried = scaled_noise(e, MAP(r, FN_ADD, a->value, a->value), from_a);
    // Where both factors are near zero, the product of the errors is all that there is.
    if (from_a && from_b)
        carried = noise_add(
            e, carried, MAP(r, FN_MUL, MAP(r, FN_MUL, from_a, from_b), expr_float(r, SCORE_LIMIT)));
    return t_result(e, dtype, value, noise_ieee_rounded(e, value, carried, working(e, dtype)));
}

Tensor *t_div(Eval *e, Tensor *a, Tensor *b)
{
    Record *r = &e->record;
    DType dtype = t_unify(e, &a, &b);
    if (!t_is_float(a))
        return integer_arithmetic(e, dtype == DTYPE_U64 ? FN_UINT_DIV : FN_INT_DIV, dim_div, a, b);
    Expr *value = MAP(r, FN_DIV, a->value, b->value);
    if (!eval_has_budget(e))
        return t_result(e, dtype, value, NULL);
    Expr *relative = noise_add(e, t_noise(e, a), scaled_noise(e, value, t_noise(e, b)));
    Expr *carried = noise_through(e, MAP(r, FN_RECIPROCAL, b->value), relative);
    // Two roundings, since a kernel may multiply by the reciprocal.
    return t_result(e, dtype, value, noise_rounded(e, value, carried, working(e, dtype), 2));
}

enum { LIBM_ROUNDINGS = 4 }; // an error of two roundings' size has the variance of four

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
            scaled_noise(e, by_exponent,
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

static double absolute_error(Function function)
{
#define X(name, value, slope, accuracy) [FN_##name] = (accuracy),
    static const double ACCURACIES[FUNCTION_COUNT] = {SMOOTH_FUNCTIONS(X)};
#undef X
    return ACCURACIES[function];
}

// Where a curve is flat, as cos is at 0, its slope there says nothing of what noise does. The slope
// halfway to the noise's reach gives the second-order term.
static Expr *noise_through_curve(Eval *e, Function function, Expr *x, Expr *noise)
{
    Record *r = &e->record;
    Expr *step = MAP(r, FN_MUL, noise_reach(e, noise), expr_float(r, 0.5)), *sides[2];
    if (function == FN_SIN || function == FN_COS) // a longer step could end where it is flat again
        step = MAP(r, FN_MIN, step, expr_float(r, M_PI_2));
    for (int side = 0; side < 2; side++) {
        Expr *at = MAP(r, side ? FN_ADD : FN_SUB, x, step);
        sides[side] = scaled_noise(e, MAP(r, function + 1, at, MAP(r, function, at)), noise);
    }
    return MAP(r, FN_MAX, sides[0], sides[1]);
}

Tensor *t_apply(Eval *e, Function function, Tensor *x)
{
    Record *r = &e->record;
    if (!t_is_float(x))
        return eval_fail(e, "its operand is %s, and must be floating-point", dtype_name(x->dtype));
    Expr *value = MAP(r, function, x->value), *noise = t_noise(e, x);
    if (!eval_has_budget(e))
        return t_result(e, x->dtype, value, NULL);

    if (noise) {
        // The slope of a square root is infinite at 0, but what it does to the noise there is not.
        Expr *at = function == FN_SQRT
                       ? MAP(r, FN_SQRT, MAP(r, FN_ADD, x->value, MAP(r, FN_SQRT, noise)))
                       : value;
        Expr *linear = noise_through(e, MAP(r, function + 1, x->value, at), noise);
        noise = e->rules.thorough && function != FN_SQRT
                    ? MAP(r, FN_MAX, linear, noise_through_curve(e, function, x->value, noise))
                    : linear;
    }
    Format format = working(e, x->dtype);
    if (absolute_error(function) > 0)
        noise = noise_add(e, noise,
                          expr_float(r, pow(absolute_error(function) * format_unit(format), 2)));
    return t_result(e, x->dtype, value, noise_rounded(e, value, noise, format, LIBM_ROUNDINGS));
}
