// The functions of libm: noise goes through the slope, and a correct kernel has an error of its
// own.
#include "runtime/tensor/elementwise.h"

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
        sides[side] = noise_scaled(e, MAP(r, function + 1, at, MAP(r, function, at)), noise);
    }
    return MAP(r, FN_MAX, sides[0], sides[1]);
}

// These end in a vertical slope, though what they do to noise there is finite. So the slope is
// taken one sigma further from the end. NULL for the other functions.
static Expr *away_from_end(Eval *e, Function function, Expr *x, Expr *noise)
{
    Record *r = &e->record;
    if (function == FN_SQRT)
        return MAP(r, FN_ADD, x, MAP(r, FN_SQRT, noise));
    if (function != FN_ASIN && function != FN_ACOS)
        return NULL;
    return MAP(r, FN_MAX, MAP(r, FN_SUB, MAP(r, FN_ABS, x), MAP(r, FN_SQRT, noise)),
               expr_float(r, 0));
}

static Expr *carried_noise(Eval *e, Function function, Expr *x, Expr *y, Expr *noise)
{
    Record *r = &e->record;
    Expr *inside = away_from_end(e, function, x, noise);
    if (inside)
        return noise_through(e, MAP(r, function + 1, inside, MAP(r, function, inside)), noise);
    Expr *linear = noise_through(e, MAP(r, function + 1, x, y), noise);
    if (function == FN_TAN) // across a pole it may be anything
        linear = MAP(r, FN_SELECT, noise_spans(e, MAP(r, FN_COS, x), noise),
                     expr_float(r, INFINITY), linear);
    return e->rules.thorough ? MAP(r, FN_MAX, linear, noise_through_curve(e, function, x, noise))
                             : linear;
}

static Tensor *libm_result(Eval *e, DType dtype, Expr *value, Expr *noise)
{
    if (!dtype_is_float(dtype))
        return eval_fail(e, "its operand is %s, and must be floating-point", dtype_name(dtype));
    return t_result(
        e, dtype, value,
        noise_rounded(e, value, noise, rules_working(&e->rules, dtype), LIBM_ROUNDINGS));
}

// exp(1000) is beyond a double, and as an infinity would agree with a kernel's overflow. So a
// node's own exponential stops short of that, far outside the range of any narrower dtype.
static Expr *short_of_infinity(Eval *e, Function function, const Tensor *x, Expr *value)
{
    Record *r = &e->record;
    bool grows_so = function == FN_EXP || function == FN_EXP2 || function == FN_EXPM1 ||
                    function == FN_SINH || function == FN_COSH;
    if (!grows_so || !eval_has_budget(e) || e->rules.doubles_overflow || x->unrounded ||
        x->dtype == DTYPE_F64)
        return value;
    Expr *clamped =
        MAP(r, FN_MAX, MAP(r, FN_MIN, value, expr_float(r, 0x1p1000)), expr_float(r, -0x1p1000));
    return MAP(r, FN_SELECT, MAP(r, FN_IS_FINITE, x->value), clamped, value);
}

// A GPU's special function unit takes a power of 2, or an angle in turns. The factor is rounded,
// and the product may be cut short, which weighs as four roundings. Its logarithm
// has an absolute error of that size. An engine that makes each frequency from the one before has
// an error of about four roundings in those that matter, which is the variance of sixteen.
static Expr *noise_of_argument(Eval *e, Function function, const Tensor *x)
{
    bool is_angle = function == FN_SIN || function == FN_COS;
    if (!(is_angle || function == FN_EXP || function == FN_LOG) || !eval_has_budget(e) ||
        x->dtype != DTYPE_F32)
        return t_noise(e, x);
    int roundings = eval_has_term(e, TERM_FAST_INTRINSIC) ? 1 + 4 : 0;
    roundings += is_angle && eval_has_term(e, TERM_OWN_FREQUENCIES) ? 16 : 0;
    return roundings ? noise_rounded(e, x->value, t_noise(e, x), format_of(DTYPE_F32), roundings)
                     : t_noise(e, x);
}

Tensor *t_apply(Eval *e, Function function, Tensor *x)
{
    Record *r = &e->record;
    Expr *value = short_of_infinity(e, function, x, MAP(r, function, x->value)),
         *noise = noise_of_argument(e, function, x);
    if (noise)
        noise = carried_noise(e, function, x->value, value, noise);
    double absolute = absolute_error(function) * format_unit(rules_working(&e->rules, x->dtype));
    if (absolute > 0)
        noise = noise_add(e, noise, expr_float(r, absolute * absolute));
    return eval_invoke_result(e, LOWERING_FUNCTION, &function, x,
                              libm_result(e, x->dtype, value, noise));
}

// The angle jumps by a whole turn across the negative x axis, and is anything at the origin.
Tensor *t_atan2(Eval *e, Tensor *y, Tensor *x)
{
    Record *r = &e->record;
    DType dtype = t_unify(e, &y, &x);
    Expr *angle = MAP(r, FN_ATAN2, y->value, x->value), *of_y = t_noise(e, y),
         *of_x = t_noise(e, x);
    if (!of_y && !of_x)
        return libm_result(e, dtype, angle, NULL);
    Expr *radius = MAP(r, FN_HYPOT, y->value, x->value), *square = MAP(r, FN_MUL, radius, radius);
    Expr *noise = noise_add(e, noise_scaled(e, MAP(r, FN_DIV, x->value, square), of_y),
                            noise_scaled(e, MAP(r, FN_DIV, y->value, square), of_x));
    Expr *on_cut =
        MAP(r, FN_AND, MAP(r, FN_LESS, x->value, expr_float(r, 0)), noise_spans(e, y->value, of_y));
    // At the origin, the budget reaches a whole turn at half its limit.
    Expr *at_origin = noise_spans(e, radius, noise_add(e, of_y, of_x));
    noise = noise_add(e, noise,
                      MAP(r, FN_SELECT, at_origin, expr_float(r, pow(4 * M_PI / SCORE_LIMIT, 2)),
                          expr_float(r, 0)));
    Expr *turn = MAP(r, FN_SELECT, MAP(r, FN_SIGN_BIT, angle), expr_float(r, 2 * M_PI),
                     expr_float(r, -2 * M_PI));
    return with_jump(e, libm_result(e, dtype, angle, noise), on_cut, turn);
}

// Neither slope is above 1.
Tensor *t_hypot(Eval *e, Tensor *a, Tensor *b)
{
    DType dtype = t_unify(e, &a, &b);
    return libm_result(e, dtype, MAP(&e->record, FN_HYPOT, a->value, b->value),
                       noise_add(e, t_noise(e, a), t_noise(e, b)));
}
