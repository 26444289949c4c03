#include "runtime/tensor/noise.h"

#include "runtime/tensor/elementwise.h"

#include <float.h>

Format format_of(DType dtype)
{
    return dtype_is_float(dtype) ? (Format){dtype_traits(dtype).mantissa_bits + 1, dtype}
                                 : (Format){0};
}

Format format_coarser(Format a, Format b)
{
    return !a.bits || (b.bits && b.bits < a.bits) ? b : a;
}

Format rules_storage(const Rules *rules, DType dtype)
{
    return dtype_is_float(dtype) ? format_coarser(format_of(dtype), rules->storage) : (Format){0};
}

Format rules_working(const Rules *rules, DType dtype)
{
    Format single = format_of(DTYPE_F32), stored = rules_storage(rules, dtype);
    return stored.bits > single.bits ? stored : single;
}

Format eval_partial_format(Eval *e, DType dtype)
{
    Format stored = rules_storage(&e->rules, dtype), working = rules_working(&e->rules, dtype);
    return stored.bits < working.bits && eval_has_term(e, TERM_NARROW_PARTIALS) ? stored : working;
}

double format_floor(Format format)
{
    if (!format.bits)
        return 0;
    DTypeTraits traits = dtype_traits(format.range);
    double smallest_normal = ldexp(1, 1 - traits.exponent_bias);
    // Kernels flush the subnormals of f32 and of what shares its range. Narrower types need theirs.
    double sigma = traits.exponent_bias >= 127 ? smallest_normal
                                               : ldexp(smallest_normal, -format.bits) / sqrt(3);
    return fmax(sigma * sigma, DBL_MIN);
}

Expr *noise_add(Eval *e, Expr *a, Expr *b)
{
    return a && b ? MAP(&e->record, FN_ADD, a, b) : a ? a : b;
}

Expr *noise_through(Eval *e, Expr *slope, Expr *noise)
{
    return noise ? MAP(&e->record, FN_PROPAGATE, slope, noise) : NULL;
}

static Expr *add_roundings(Eval *e, Function function, Expr *value, Expr *noise, Format format,
                           double roundings)
{
    if (!eval_has_budget(e) || !format.bits)
        return noise;
    Record *r = &e->record;
    double unit = format_unit(format);
    return MAP(r, function, value, noise ? noise : expr_float(r, 0),
               expr_float(r, roundings * unit * unit / 3), expr_float(r, format_floor(format)));
}

Expr *noise_rounded(Eval *e, Expr *value, Expr *noise, Format format, double roundings)
{
    return add_roundings(e, FN_ADD_ROUNDING, value, noise, format, roundings);
}

Expr *noise_ieee_rounded(Eval *e, Expr *value, Expr *noise, Format format)
{
    return add_roundings(e, FN_ADD_IEEE_ROUNDING, value, noise, format, 1);
}

Expr *noise_only_undecided(Eval *e, Expr *noise)
{
    return noise ? MAP(&e->record, FN_SUB, noise, noise) : NULL;
}

Expr *noise_reach(Eval *e, Expr *noise)
{
    Record *r = &e->record;
    return noise ? MAP(r, FN_MUL, MAP(r, FN_SQRT, noise), expr_float(r, SCORE_LIMIT))
                 : expr_float(r, 0);
}

Expr *noise_jitter(Record *r, const Shape *shape, double seed)
{
    Expr *place = MAP(r, FN_ADD, MAP(r, FN_FROM_INT, expr_iota(r, shape)),
                      expr_float(r, seed * (double)shape_count(shape)));
    Expr *angle = MAP(r, FN_MUL, MAP(r, FN_SIN, place), expr_float(r, 1e5));
    return MAP(r, FN_MUL, MAP(r, FN_SIN, angle), expr_float(r, M_SQRT2));
}

Expr *value_within_range(Eval *e, Expr *value, Format format)
{
    Record *r = &e->record;
    DTypeTraits traits = dtype_traits(format.range);
    if (traits.specials == SPECIALS_IEEE) { // a comparison costs far less than a rounding
        double overflows_at = ldexp(2 - ldexp(1, -traits.mantissa_bits - 1), traits.exponent_bias);
        return MAP(r, FN_SELECT,
                   MAP(r, FN_LESS, MAP(r, FN_ABS, value), expr_float(r, overflows_at)), value,
                   MAP(r, FN_MUL, value, expr_float(r, INFINITY)));
    }
    Expr *stored = MAP(r, FN_ROUND_TO, value, expr_int(r, format.range));
    return MAP(r, FN_SELECT, MAP(r, FN_IS_FINITE, stored), value, stored);
}

Expr *t_noise(Eval *e, const Tensor *x)
{
    if (t_is_float(x))
        return noise_rounded(e, x->value, x->noise, x->copy, 1);
    return noise_through(e, expr_float(&e->record, INFINITY), x->noise);
}

Expr *noise_of_folding(Eval *e, const Tensor *x)
{
    Expr *computing =
        noise_rounded(e, x->value, NULL, rules_working(&e->rules, x->dtype), LIBM_ROUNDINGS);
    return noise_rounded(e, x->value, computing, rules_storage(&e->rules, x->dtype), 1);
}

Tensor *t_with(Eval *e, const Tensor *x, Expr *value, Expr *noise)
{
    Tensor *y = arena_copy(&e->record.arena, x, sizeof *x);
    y->value = value;
    y->noise = expr_broadcast(&e->record, noise, &value->shape);
    return y;
}

Tensor *t_result(Eval *e, DType dtype, Expr *value, Expr *noise)
{
    return t_with(e, &(Tensor){.dtype = dtype, .unrounded = true}, value,
                  eval_has_budget(e) ? noise : NULL);
}

Tensor *t_without_noise(Eval *e, const Tensor *x)
{
    return t_exact(e, x->value, x->dtype);
}

// A number in a lowering's own formula is as exact as the working precision, so it is not rounded.
static Tensor *adopt(Eval *e, Tensor *x, DType dtype)
{
    return x->dtype == dtype ? x : (dtype_is_float(dtype) ? t_treat_as : t_cast)(e, x, dtype);
}

DType t_unify(Eval *e, Tensor **a, Tensor **b)
{
    const Tensor *leader = (*a)->weak && (!(*b)->weak || t_is_float(*b)) ? *b : *a;
    if (!(*a)->weak && !(*b)->weak && (*a)->dtype != (*b)->dtype)
        eval_fail(e, "its operands have the dtypes %s and %s", dtype_name((*a)->dtype),
                  dtype_name((*b)->dtype));
    DType dtype = leader->dtype;
    *a = adopt(e, *a, dtype);
    *b = adopt(e, *b, dtype);
    return dtype;
}
