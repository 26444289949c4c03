// Comparisons and selections. Where an input is within its noise of the boundary, both outcomes
// are right.
#include "runtime/tensor/elementwise.h"
#include "runtime/tensor/symbolic.h"
#include "runtime/tensor/ties.h"

Expr *order_key(Eval *e, DType dtype, Expr *x)
{
    return dtype == DTYPE_U64 ? MAP(&e->record, FN_XOR, x, expr_int(&e->record, INT64_MIN)) : x;
}

// Whether the two may be in either order. Never where `noise` is zero.
static Expr *within_reach(Eval *e, Expr *a, Expr *b, Expr *noise)
{
    return noise_spans(e, MAP(&e->record, FN_SUB, a, b), noise);
}

static Tensor *compare(Eval *e, Function on_floats, Function on_ints, DimFunction on_dims,
                       Tensor *a, Tensor *b)
{
    Record *r = &e->record;
    DType dtype = t_unify(e, &a, &b);
    if (t_is_symbolic(a) || t_is_symbolic(b))
        return symbolic_map(e, on_dims, a, b, DTYPE_BOOL);
    Expr *value = MAP(r, t_is_float(a) ? on_floats : on_ints, order_key(e, dtype, a->value),
                      order_key(e, dtype, b->value));
    Expr *noise = noise_add(e, t_noise(e, a), t_noise(e, b));
    if (noise && t_is_float(a))
        noise = noise_add(e, MAP(r, FN_FROM_INT, within_reach(e, a->value, b->value, noise)),
                          noise_only_undecided(e, noise));
    return t_result(e, DTYPE_BOOL, value, noise);
}

Tensor *t_less(Eval *e, Tensor *a, Tensor *b)
{
    return compare(e, FN_LESS, FN_INT_LESS, symbolic_less, a, b);
}

Tensor *t_less_equal(Eval *e, Tensor *a, Tensor *b)
{
    return compare(e, FN_LESS_EQUAL, FN_INT_LESS_EQUAL, symbolic_less_equal, a, b);
}

Tensor *t_equal(Eval *e, Tensor *a, Tensor *b)
{
    return compare(e, FN_EQUAL, FN_INT_EQUAL, symbolic_equal, a, b);
}

Tensor *t_is_nan(Eval *e, Tensor *x)
{
    Expr *is_number = MAP(&e->record, t_is_float(x) ? FN_EQUAL : FN_INT_EQUAL, x->value, x->value);
    return t_not(e, t_result(e, DTYPE_BOOL, is_number, noise_only_undecided(e, x->noise)));
}

Tensor *t_sign_bit(Eval *e, Tensor *x)
{
    Tensor *is_negative = t_less(e, x, t_full(e, x->dtype, &(Shape){0}, 0));
    return t_is_float(x)
               ? t_with(e, is_negative, MAP(&e->record, FN_SIGN_BIT, x->value), is_negative->noise)
               : is_negative;
}

// Any noise may change any bit, and a NaN has lost its payload.
Tensor *t_bit_cast(Eval *e, Tensor *x, DType dtype)
{
    Record *r = &e->record;
    int width = dtype_traits(dtype).bits;
    if (x->dtype == DTYPE_F8E8M0 || dtype == DTYPE_F8E8M0)
        return eval_unsupported(e, "the bits of %s are not supported", dtype_name(DTYPE_F8E8M0));
    if (dtype_traits(x->dtype).bits != width)
        return eval_fail(e, "%s and %s differ in width", dtype_name(x->dtype), dtype_name(dtype));
    Expr *bits = x->value, *any = expr_float(r, INFINITY), *noise = noise_through(e, any, x->noise);
    if (t_is_float(x)) {
        Expr *source = expr_int(r, x->dtype);
        bits = MAP(r, FN_TO_BITS, MAP(r, FN_ROUND_TO, x->value, source), source);
        noise = MAP(r, FN_SELECT, MAP(r, FN_EQUAL, x->value, x->value),
                    noise ? noise : expr_float(r, 0), any);
    }
    if (width < 64)
        bits = MAP(r, FN_AND, bits, expr_int(r, (INT64_C(1) << width) - 1));
    Expr *value =
        MAP(r, dtype_is_float(dtype) ? FN_FROM_BITS : FN_WRAP_TO, bits, expr_int(r, dtype));
    return t_with(e, &(Tensor){.dtype = dtype}, value, eval_has_budget(e) ? noise : NULL);
}

Tensor *t_not(Eval *e, Tensor *x)
{
    Record *r = &e->record;
    if (t_is_float(x))
        return eval_fail(e, "its operand is %s, and must be boolean or an integer",
                         dtype_name(x->dtype));
    return t_with(e, x, MAP(r, FN_XOR, x->value, expr_int(r, wrap_to_int(-1, x->dtype))), x->noise);
}

// Whether `x` is certainly what decides an AND or an OR alone.
static Expr *decides(Eval *e, Function function, const Tensor *x)
{
    Record *r = &e->record;
    Expr *absorbs = MAP(r, FN_INT_EQUAL, x->value, expr_int(r, function == FN_OR));
    return x->noise ? MAP(r, FN_AND, absorbs, MAP(r, FN_EQUAL, x->noise, expr_float(r, 0)))
                    : absorbs;
}

// A truth that depends on a tie is a tie itself, as it has no third value.
static Expr *logical_noise(Eval *e, Function function, const Tensor *a, const Tensor *b)
{
    Record *r = &e->record;
    Expr *ties = a->noise && b->noise ? MAP(r, FN_MAX, a->noise, b->noise)
                                      : noise_add(e, a->noise, b->noise);
    if (!ties || function == FN_XOR)
        return ties;
    return MAP(r, FN_SELECT, MAP(r, FN_OR, decides(e, function, a), decides(e, function, b)),
               expr_float(r, 0), ties);
}

Tensor *t_bitwise(Eval *e, Function function, Tensor *a, Tensor *b)
{
    DType dtype = t_unify(e, &a, &b);
    if (t_is_float(a))
        return eval_fail(e, "its operands are %s, and must be boolean or integers",
                         dtype_name(dtype));
    return t_result(e, dtype, MAP(&e->record, function, a->value, b->value),
                    dtype == DTYPE_BOOL ? logical_noise(e, function, a, b)
                                        : noise_add(e, t_noise(e, a), t_noise(e, b)));
}

// The noise of `x` wherever it could be the one that was chosen.
static Expr *noise_if_contending(Eval *e, const Tensor *x, Expr *chosen, Expr *all_noise)
{
    Record *r = &e->record;
    if (!x->noise)
        return NULL;
    Expr *contends = MAP(r, FN_OR, MAP(r, FN_EQUAL, x->value, chosen),
                         within_reach(e, x->value, chosen, all_noise));
    return MAP(r, FN_SELECT, contends, x->noise, noise_only_undecided(e, x->noise));
}

// Rounding keeps order, so choosing among rounded copies gives a rounded copy.
static Tensor *extreme(Eval *e, Function on_floats, Function on_ints, DimFunction on_dims,
                       Tensor *a, Tensor *b)
{
    Record *r = &e->record;
    DType dtype = t_unify(e, &a, &b);
    if (t_is_symbolic(a) || t_is_symbolic(b))
        return symbolic_map(e, on_dims, a, b, dtype);
    if (!t_is_float(a)) {
        Expr *key = MAP(r, on_ints, order_key(e, dtype, a->value), order_key(e, dtype, b->value));
        return t_result(e, dtype, order_key(e, dtype, key),
                        noise_add(e, t_noise(e, a), t_noise(e, b)));
    }
    Expr *value = MAP(r, on_floats, a->value, b->value), *all = noise_add(e, a->noise, b->noise);
    Tensor kind = {.dtype = dtype,
                   .copy = format_coarser(a->copy, b->copy),
                   .unrounded = a->unrounded || b->unrounded};
    return t_with(
        e, &kind, value,
        noise_add(e, noise_if_contending(e, a, value, all), noise_if_contending(e, b, value, all)));
}

Tensor *t_maximum(Eval *e, Tensor *a, Tensor *b)
{
    return extreme(e, FN_MAX, FN_INT_MAX, symbolic_max, a, b);
}

Tensor *t_minimum(Eval *e, Tensor *a, Tensor *b)
{
    return extreme(e, FN_MIN, FN_INT_MIN, symbolic_min, a, b);
}

Tensor *t_round_whole(Eval *e, Function function, Tensor *x)
{
    if (!t_is_float(x))
        return x;
    Record *r = &e->record;
    Expr *noise = t_noise(e, x), *own = MAP(r, function, x->value);
    if (!noise)
        return t_exact(e, own, x->dtype);
    Expr *reach = noise_reach(e, noise),
         *lowest = MAP(r, function, MAP(r, FN_SUB, x->value, reach)),
         *highest = MAP(r, function, MAP(r, FN_ADD, x->value, reach));
    if (t_settles_steps(e, t_shape(x)))
        return t_treat_as(e, t_step_between(e, lowest, own, highest, noise), x->dtype);
    // The budget reaches each whole number that the noise allows, with room for later roundings.
    Expr *ties = MAP(r, FN_SCALE_NOISE, MAP(r, FN_SUB, highest, lowest),
                     expr_float(r, 1.25 / (SCORE_LIMIT * SCORE_LIMIT)));
    return t_with(e, &(Tensor){.dtype = x->dtype}, own,
                  noise_add(e, ties, noise_only_undecided(e, noise)));
}

Tensor *t_max(Eval *e, Tensor *x, Axes axes)
{
    Record *r = &e->record;
    if (!t_is_float(x)) {
        Expr *key = expr_reduce(r, FN_INT_MAX, order_key(e, x->dtype, x->value), axes);
        return t_with(e, x, order_key(e, x->dtype, key),
                      expr_reduce(r, FN_ADD, t_noise(e, x), axes));
    }
    Expr *value = expr_reduce(r, FN_MAX, x->value, axes);
    return t_with(e, x, value,
                  expr_reduce(r, FN_MAX, noise_if_contending(e, x, value, x->noise), axes));
}

Tensor *t_arg_max(Eval *e, Tensor *x, Axes axes)
{
    Record *r = &e->record;
    Expr *rows = expr_rows(r, x->value, axes), *noise = expr_rows(r, t_noise(e, x), axes);
    Expr *place = expr_arg_max(r, order_key(e, x->dtype, rows));
    int last = MAX(rows->shape.rank - 1, 0);
    Expr *undecided = expr_reduce(r, FN_ADD, noise_only_undecided(e, noise), 1U << last);
    return t_squeeze(e, t_result(e, DTYPE_I64, place, undecided), 1U << last);
}
