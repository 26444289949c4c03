// The places where a value meets its dtype.
#include "runtime/tensor/noise.h"
#include "runtime/tensor/rerun.h"
#include "runtime/tensor/ties.h"

// Its values are so few that rounding to it is a discrete choice, as rounding to an integer is.
static bool is_small_float(DType dtype)
{
    return dtype_is_float(dtype) && dtype_traits(dtype).bits <= 8;
}

static Expr *nearest_in(Record *r, Expr *value, DType dtype)
{
    if (dtype == DTYPE_F8E8M0) // has no sign and no zero
        value = MAP(r, FN_MAX, MAP(r, FN_ABS, value), expr_float(r, 0x1p-127));
    return MAP(r, FN_ROUND_TO, value, expr_int(r, dtype));
}

// The budget just reaches each value that the noise allows. If one of them is past the dtype's
// range and another is not, the element cannot be judged.
static Tensor *round_to_small_float(Eval *e, Expr *value, Expr *noise, DType dtype)
{
    Record *r = &e->record;
    Expr *rounded = nearest_in(r, value, dtype);
    if (!noise || !eval_has_budget(e))
        return t_exact(e, rounded, dtype);
    Expr *reach = noise_reach(e, noise);
    Expr *lowest = nearest_in(r, MAP(r, FN_SUB, value, reach), dtype),
         *highest = nearest_in(r, MAP(r, FN_ADD, value, reach), dtype);
    Expr *ties = MAP(r, FN_SCALE_NOISE, MAP(r, FN_SUB, highest, lowest),
                     expr_float(r, 1.01 / (SCORE_LIMIT * SCORE_LIMIT)));
    Expr *straddles = MAP(r, FN_XOR, MAP(r, FN_IS_FINITE, lowest), MAP(r, FN_IS_FINITE, highest));
    Expr *undecided =
        MAP(r, FN_SELECT, straddles, expr_float(r, INFINITY), noise_only_undecided(e, noise));
    Tensor *y = t_exact(e, rounded, dtype);
    if (!t_settles_steps(e, t_shape(y)))
        return t_with(e, y, rounded, noise_add(e, ties, undecided));
    // Two neighbours are a choice. A longer run of values stays noise.
    Expr *middle =
        nearest_in(r, MAP(r, FN_MUL, MAP(r, FN_ADD, lowest, highest), expr_float(r, 0.5)), dtype);
    Expr *is_pair =
        MAP(r, FN_XOR, MAP(r, FN_EQUAL, middle, lowest), MAP(r, FN_EQUAL, middle, highest));
    Expr *other = MAP(r, FN_SELECT, MAP(r, FN_EQUAL, rounded, lowest), highest, lowest);
    y = t_one_of(e, is_pair, (Tensor *[]){y, t_exact(e, other, dtype)}, 2);
    ties = MAP(r, FN_SELECT, is_pair, expr_float(r, 0), ties);
    return t_plus_noise(e, y, noise_add(e, ties, undecided));
}

// The variance of a number such as exp(400) is beyond a double, and would leave all that follows
// undecided. No f32 is anywhere near so large, so any huge variance serves as well.
static Expr *kept_finite(Record *r, Expr *value, Expr *noise)
{
    return MAP(r, FN_SELECT, MAP(r, FN_LESS, expr_float(r, 0x1p200), MAP(r, FN_ABS, value)),
               MAP(r, FN_MIN, noise, expr_float(r, 0x1p352)), noise);
}

static Tensor *round_to_storage(Eval *e, Tensor *x)
{
    Record *r = &e->record;
    if (!eval_has_budget(e))
        return x->dtype == DTYPE_F64
                   ? x
                   : t_with(e, x, MAP(r, FN_ROUND_TO, x->value, expr_int(r, x->dtype)), NULL);
    Format format = rules_storage(&e->rules, x->dtype);
    Expr *noise = noise_ieee_rounded(e, x->value, x->noise, format);
    if (e->rules.thorough && format.range != DTYPE_F64)
        noise = kept_finite(r, x->value, noise);
    Expr *value = rerun_result(e, x->value, format);
    return t_with(e, x, e->rules.limited_range ? value_within_range(e, value, format) : value,
                  noise);
}

Tensor *t_may_round(Eval *e, Tensor *x)
{
    return eval_has_budget(e) && t_is_float(x) ? round_to_storage(e, x) : x;
}

// The kernel rounds its own value, so where that may be on either side of a half, so may this.
Tensor *t_really_round(Eval *e, Tensor *x, Format format)
{
    Record *r = &e->record;
    Expr *reach = noise_reach(e, t_noise(e, x));
    Expr *doubt = MAP(r, FN_SUB, nearest_in(r, MAP(r, FN_ADD, x->value, reach), format.range),
                      nearest_in(r, MAP(r, FN_SUB, x->value, reach), format.range));
    Expr *rounded = nearest_in(r, x->value, format.range), *as_before = t_noise(e, x);
    // A value with much noise keeps that, and gains one rounding.
    Expr *noise = MAP(r, FN_MIN, MAP(r, FN_MUL, doubt, doubt),
                      noise_rounded(e, x->value, as_before, format, 4));
    return t_with(e, &(Tensor){.dtype = x->dtype}, rounded, noise);
}

Tensor *t_finish(Eval *e, Tensor *x)
{
    if (!x->unrounded || !t_is_float(x))
        return x;
    if (is_small_float(x->dtype))
        return round_to_small_float(e, x->value, x->noise, x->dtype);
    Tensor *rounded = round_to_storage(e, x);
    rounded->unrounded = false;
    return rounded;
}

Tensor *t_treat_as(Eval *e, Tensor *x, DType dtype)
{
    if (!dtype_is_float(dtype))
        return eval_fail(e, "its operand is %s, and must be floating-point", dtype_name(dtype));
    Function widen = x->dtype == DTYPE_U64 ? FN_FROM_UINT : FN_FROM_INT;
    Tensor *y = t_is_float(x) ? t_with(e, x, x->value, x->noise)
                              : t_with(e, x, MAP(&e->record, widen, x->value), t_noise(e, x));
    y->dtype = dtype;
    y->from_fp8 |= is_small_float(x->dtype);
    return y;
}

// An open tie moves an element by its whole distance d or not at all, which has a variance of up to
// d²/4.
Tensor *t_from_quantised(Eval *e, Tensor *x, DType dtype)
{
    Tensor *y = t_treat_as(e, x, dtype);
    if (!x->noise || (t_is_float(x) && !is_small_float(x->dtype)))
        return y;
    double distance = t_is_float(x) ? SCORE_LIMIT : 1;
    return t_with(e, y, y->value, noise_through(e, expr_float(&e->record, distance / 2), x->noise));
}

static bool holds_every(DType wide, DType narrow)
{
    DTypeTraits to = dtype_traits(wide), from = dtype_traits(narrow);
    int bits = from.kind == KIND_FLOAT  ? from.mantissa_bits + 1
               : from.kind == KIND_BOOL ? 1
                                        : from.bits;
    return to.mantissa_bits + 1 >= bits && to.largest >= from.largest && to.bits >= 16;
}

typedef enum Fit { FIT_EXACT, FIT_ROUNDED, FIT_LOST } Fit;

// A single constant is looked at now. One that fits exactly, such as 2 or 0.5, brings no noise.
static Fit constant_fit(Eval *e, Tensor *x, DType dtype)
{
    if (!eval_has_budget(e) || !x->constant || x->noise || shape_count(t_shape(x)) != 1)
        return FIT_ROUNDED;
    Format format = rules_storage(&e->rules, dtype);
    double value = t_read_double(e, x, 0), stored = round_to_float(value, format.range);
    int exponent = 0;
    double digits = ldexp(frexp(value, &exponent), format.bits);
    return stored == value && digits == rint(digits) ? FIT_EXACT
           : stored == 0                             ? FIT_LOST
                                                     : FIT_ROUNDED;
}

static Tensor *cast_to_small_float(Eval *e, Tensor *x, DType dtype)
{
    Record *r = &e->record;
    Expr *value = t_treat_as(e, x, dtype)->value, *noise = t_noise(e, x);
    if (!holds_every(DTYPE_F32, x->dtype)) { // kernels go by way of f32, and so round twice
        Expr *detour = MAP(r, FN_SUB, nearest_in(r, value, DTYPE_F32), value);
        noise = noise_add(e, noise, MAP(r, FN_SCALE_NOISE, detour, expr_float(r, 1)));
    }
    return round_to_small_float(e, value, noise, dtype);
}

static Tensor *cast_to_float(Eval *e, Tensor *x, DType dtype)
{
    Tensor *wide = (is_small_float(x->dtype) ? t_from_quantised : t_treat_as)(e, x, dtype);
    Tensor *y =
        t_with(e, &(Tensor){.dtype = dtype, .constant = x->constant, .from_fp8 = wide->from_fp8},
               wide->value, t_noise(e, wide));
    bool is_lossless = holds_every(dtype, x->dtype) && !x->unrounded;
    Fit fit = is_lossless ? FIT_EXACT : constant_fit(e, x, dtype);
    e->seen.lost_constant |= fit == FIT_LOST;
    if (fit == FIT_EXACT)
        return y;
    if (x->weak && e->rules.wide_numbers)
        return t_with(e, y, value_within_range(e, y->value, rules_working(&e->rules, dtype)),
                      round_to_storage(e, y)->noise);
    if (fit == FIT_LOST && e->rules.limited_range)
        return t_full(e, dtype, t_shape(x), 0);
    // PyTorch keeps a plain number at the working precision, though another kernel may round it.
    if (x->weak && !eval_has_budget(e) && dtype != DTYPE_F64)
        return t_with(e, y, MAP(&e->record, FN_ROUND_TO, y->value, expr_int(&e->record, DTYPE_F32)),
                      NULL);
    return round_to_storage(e, y);
}

static Tensor *cast_to_int(Eval *e, Tensor *x, DType dtype)
{
    Record *r = &e->record;
    if (t_noise(e, x) && t_settles_steps(e, t_shape(x)))
        x = t_round_whole(e, FN_TRUNC, x);
    Expr *target = expr_int(r, dtype), *value = MAP(r, FN_TO_INT, x->value, target),
         *noise = t_noise(e, x);
    if (!eval_has_budget(e))
        return t_exact(e, value, dtype);
    Expr *reach = noise_reach(e, noise), *wide = expr_int(r, DTYPE_I64);
    Expr *lowest = MAP(r, FN_TO_INT, MAP(r, FN_SUB, x->value, reach), wide);
    Expr *highest = MAP(r, FN_TO_INT, MAP(r, FN_ADD, x->value, reach), wide);
    Expr *slack = MAP(r, FN_FROM_INT, MAP(r, FN_INT_SUB, highest, lowest));
    // What an integer dtype cannot hold converts differently on each machine.
    Expr *back = MAP(r, dtype == DTYPE_U64 ? FN_FROM_UINT : FN_FROM_INT, value);
    Expr *defined =
        MAP(r, FN_LESS, MAP(r, FN_ABS, MAP(r, FN_SUB, back, x->value)), expr_float(r, 1));
    if (dtype == DTYPE_I64) // below its range, x86's "invalid" and saturation are the same number
        defined = MAP(r, FN_OR, defined, MAP(r, FN_LESS, x->value, expr_float(r, -0x1p63)));
    Expr *ties = noise_add(e, MAP(r, FN_MUL, slack, slack), noise_only_undecided(e, noise));
    return t_with(e, &(Tensor){.dtype = dtype}, value,
                  MAP(r, FN_SELECT, defined, ties, expr_float(r, INFINITY)));
}

// A symbolic size is taken to fit in 32 bits.
static Tensor *cast_sizes(Eval *e, Tensor *x, DType dtype)
{
    Ints sizes = t_read_ints(e, x);
    EACH (size, sizes)
        *size = dim_is_known(*size)              ? wrap_to_int(*size, dtype)
                : dtype_traits(dtype).bits >= 32 ? *size
                                                 : DIM_UNKNOWN;
    return t_exact(e, t_reshape(e, t_ints(e, sizes), t_shape(x))->value, dtype);
}

Tensor *t_cast(Eval *e, Tensor *x, DType dtype)
{
    Record *r = &e->record;
    if (!dtype_is_real(dtype))
        return eval_unsupported(e, "casting to %s is not supported", dtype_name(dtype));
    if (x->dtype == DTYPE_BOOL && dtype != DTYPE_BOOL)
        x = t_decided(e, x);
    if (x->dtype == dtype || (dtype == DTYPE_I64 && !t_is_float(x))) {
        Tensor *y = t_with(e, x, x->value, x->noise);
        y->dtype = dtype;
        y->weak = false;
        return y;
    }
    if (dtype_is_float(dtype))
        return (is_small_float(dtype) ? cast_to_small_float : cast_to_float)(e, x, dtype);
    if (dtype == DTYPE_BOOL)
        return t_not(e, t_equal(e, x, t_full(e, x->dtype, &(Shape){0}, 0)));
    if (t_is_float(x))
        return cast_to_int(e, x, dtype);
    if (x->value->array.symbolic && x->value->kind != EXPR_UNKNOWN)
        return cast_sizes(e, x, dtype);
    return t_with(e, &(Tensor){.dtype = dtype}, MAP(r, FN_WRAP_TO, x->value, expr_int(r, dtype)),
                  x->noise);
}
