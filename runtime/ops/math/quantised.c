// Quantising is discrete: an element within its noise of a half may take either code, and every
// other has one right code, as has one that is exactly a half.
#include "runtime/ops/math/quantised.h"

#include "runtime/ops/math/activations.h"
#include "runtime/ops/math/bins.h"
#include "runtime/ops/math/linear.h"
#include "runtime/ops/math/rearranging.h"
#include "runtime/tensor/noise.h"
#include "runtime/tensor/ties.h"

Tensor *math_per_axis(Eval *e, Tensor *parameter, const Tensor *like, int64_t axis)
{
    if (!parameter)
        return NULL;
    if (t_count(e, parameter, ~0U) == 1)
        return t_reshape(e, parameter, &(Shape){0});
    e->lacks_parameter |= !shape_is_static(t_shape(parameter)); // it may yet be one number
    int along = eval_axis(e, axis, t_rank(like));
    if (t_rank(parameter) != 1 || dims_conflict(t_dim(e, parameter, 0), t_dim(e, like, along)))
        return eval_fail(e, "a scale or a zero point must be one number, or a vector along axis %d",
                         along);
    return t_unsqueeze(e, parameter, axes_from(1, t_rank(like) - along));
}

Tensor *math_per_block(Eval *e, Tensor *parameter, const Tensor *like, int64_t axis, Dim size)
{
    if (!parameter)
        return NULL;
    int along = eval_axis(e, axis, t_rank(like));
    Dim extent = t_dim(e, like, along);
    if (size < 1)
        return eval_fail(e, "its block size must be positive");
    Shape blocks = *t_shape(like);
    blocks.dims[along] = dim_ceil_div(e->record.symbols, extent, size);
    if (shapes_conflict(t_shape(parameter), &blocks))
        return eval_fail(e, "a scale or a zero point must have one entry for each block");
    if (e->rules.mode == MODE_SHAPES)
        return t_unknown(e, parameter->dtype, t_shape(like));
    eval_invoke(e, (LoweringCall){LOWERING_BLOCKS, &along, {&parameter}});
    Tensor *whole = math_repeat_each(e, parameter, along, MIN(size, extent));
    return t_slice(e, whole, along, 0, extent, 1);
}

Tensor *math_saturating_cast(Eval *e, Tensor *x, DType dtype)
{
    DTypeTraits traits = dtype_traits(dtype);
    x = t_treat_as(e, x, t_is_float(x) ? x->dtype : DTYPE_F64);
    x = math_clip(e, x, t_scalar(e, -traits.largest), t_scalar(e, traits.largest));
    Tensor *y = t_cast(e, x, dtype);
    if (!eval_has_budget(e) || traits.specials != SPECIALS_NONE)
        return y;
    // Kernels differ in what NaN becomes where the dtype has none, so that cannot be judged.
    Record *r = &e->record;
    Expr *number = MAP(r, FN_SELECT, MAP(r, FN_IS_FINITE, y->value), y->value, expr_float(r, 0));
    return t_with(e, y, number, noise_add(e, y->noise, noise_only_undecided(e, y->value)));
}

static Tensor *zero_of(Eval *e, Grid grid, const Tensor *like)
{
    Tensor *zero = grid.zero ? t_from_quantised(e, grid.zero, like->dtype)
                             : t_full(e, like->dtype, &(Shape){0}, 0);
    return t_broadcast(e, zero, t_shape(like));
}

// The code for `steps`, as a float.
static Expr *code_for(Record *r, Expr *steps, Expr *zero, DType dtype)
{
    DTypeTraits traits = dtype_traits(dtype);
    Expr *code = MAP(r, FN_ADD, MAP(r, FN_RINT, steps), zero);
    return MAP(r, FN_MAX, MAP(r, FN_MIN, code, expr_float(r, traits.largest)),
               expr_float(r, traits.kind == KIND_SIGNED ? -traits.largest - 1 : 0));
}

// An exact half goes to the even code. An even zero point cannot change that, whenever it is added.
static Expr *is_certain_half(Record *r, const Tensor *steps, Expr *zero)
{
    Expr *two = expr_float(r, 2), *none = expr_float(r, 0);
    return MAP(r, FN_AND, MAP(r, FN_EQUAL, steps->noise, none),
               MAP(r, FN_EQUAL, MAP(r, FN_FMOD, zero, two), none));
}

static Tensor *nearest_integers(Eval *e, Tensor *steps, Grid grid)
{
    Record *r = &e->record;
    Expr *zero = zero_of(e, grid, steps)->value,
         *code = code_for(r, steps->value, zero, grid.dtype);
    if (!eval_has_budget(e))
        return t_exact(e, MAP(r, FN_TO_INT, code, expr_int(r, grid.dtype)), grid.dtype);
    // A kernel may add the zero point before it rounds, and that point may itself be a tie.
    Expr *noise = noise_rounded(e, zero, t_noise(e, steps), format_of(DTYPE_F32), 2);
    Expr *reach = noise_reach(e, noise);
    if (steps->noise)
        reach = MAP(r, FN_SELECT, is_certain_half(r, steps, zero), expr_float(r, 0), reach);
    if (grid.zero && grid.zero->noise)
        reach = MAP(r, FN_ADD, reach, MAP(r, FN_SQRT, grid.zero->noise));
    // Kernels differ in the code of a NaN, so that cannot be judged.
    reach = noise_add(e, reach, noise_only_undecided(e, code));
    Expr *lowest = code_for(r, MAP(r, FN_SUB, steps->value, reach), zero, grid.dtype),
         *highest = code_for(r, MAP(r, FN_ADD, steps->value, reach), zero, grid.dtype);
    return math_whole_between(e, lowest, code, highest, reach, grid.dtype);
}

// `steps` is already divided by the scale.
static Tensor *nearest_codes(Eval *e, Tensor *steps, Grid grid)
{
    DTypeTraits traits = dtype_traits(grid.dtype);
    if (traits.kind == KIND_BOOL || traits.bits > (traits.kind == KIND_FLOAT ? 8 : 32))
        return eval_fail(e, "nothing is quantised to %s", dtype_name(grid.dtype));
    eval_invoke(e, (LoweringCall){LOWERING_CODES, &grid, {&steps}});
    if (traits.kind != KIND_FLOAT)
        return nearest_integers(e, steps, grid);
    Tensor *shifted = grid.zero ? t_add(e, steps, zero_of(e, grid, steps)) : steps;
    bool saturates = !grid.overflows || traits.specials == SPECIALS_NONE;
    return (saturates ? math_saturating_cast : t_cast)(e, shifted, grid.dtype);
}

// Like t_finish, but the noise reaches only twice as far as a rounding can, which also covers that
// of a reciprocal. The usual reach would make ties of most 16-bit quotients.
static Tensor *stored(Eval *e, Tensor *x)
{
    if (!eval_has_budget(e))
        return t_finish(e, x);
    Expr *rounding = noise_rounded(e, x->value, NULL, rules_storage(&e->rules, x->dtype), 1),
         *share = expr_float(&e->record, 2 * sqrt(3) / SCORE_LIMIT);
    return t_plus_noise(e, x, noise_through(e, share, rounding));
}

// Dividing by a power of two is exact, even by way of its reciprocal.
static Tensor *exact_at_halves(Eval *e, Tensor *steps, Expr *scale)
{
    Record *r = &e->record;
    Expr *power = MAP(r, FN_EXP2, MAP(r, FN_RINT, MAP(r, FN_LOG2, scale)));
    Expr *fraction = MAP(r, FN_SUB, steps->value, MAP(r, FN_FLOOR, steps->value));
    Expr *is_exact = MAP(r, FN_AND, MAP(r, FN_EQUAL, power, scale),
                         MAP(r, FN_EQUAL, fraction, expr_float(r, 0.5)));
    return t_with(e, steps, steps->value,
                  MAP(r, FN_SELECT, is_exact, expr_float(r, 0), steps->noise));
}

Tensor *math_quantise(Eval *e, Tensor *x, Grid grid)
{
    Tensor *steps = stored(e, t_div(e, x, t_broadcast(e, grid.scale, t_shape(x))));
    if (steps->noise && !t_noise(e, x) && !t_noise(e, grid.scale))
        steps = exact_at_halves(e, steps, grid.scale->value);
    return nearest_codes(e, steps, grid);
}

Tensor *math_quantise_by_whole_levels(Eval *e, Tensor *x, Grid grid)
{
    Tensor *levels = t_round_whole(e, FN_FLOOR, t_finish(e, t_div(e, t_scalar(e, 1), grid.scale)));
    return nearest_codes(e, t_mul(e, x, levels), grid);
}

// The greatest element of `x`, or 0 if that is greater.
static Tensor *extent_above_zero(Eval *e, Tensor *x)
{
    Axes all = axes_from(0, t_rank(x));
    return math_relu(e, t_squeeze(e, t_max(e, x, all), all));
}

Quantised math_quantise_to_fit(Eval *e, Tensor *x)
{
    Tensor *below = extent_above_zero(e, t_neg(e, x));
    Tensor *range = t_finish(e, t_add(e, extent_above_zero(e, x), below));
    Tensor *scale = t_finish(e, t_div(e, range, t_scalar(e, UINT8_MAX)));
    Grid grid = {t_where(e, t_equal(e, range, t_scalar(e, 0)), t_scalar(e, 1), scale),
                 .dtype = DTYPE_U8};
    grid.zero = math_quantise(e, below, grid);
    return (Quantised){math_quantise(e, x, grid), grid};
}

// code - zero, as a floating-point `dtype`.
static Tensor *steps_of(Eval *e, Quantised x, DType dtype)
{
    Tensor *codes = t_from_quantised(e, x.codes, dtype), *zero = zero_of(e, x.grid, codes);
    Tensor *steps = t_result(e, dtype, MAP(&e->record, FN_SUB, codes->value, zero->value),
                             noise_add(e, codes->noise, zero->noise));
    steps->from_fp8 = codes->from_fp8;
    return steps;
}

Tensor *math_dequantise(Eval *e, Quantised x, DType dtype)
{
    Tensor *steps = steps_of(e, x, dtype);
    if (dtype_traits(x.codes->dtype).bits > 8) // too wide to be sure of fitting
        steps = t_may_round(e, steps);
    Tensor *scale = t_treat_as(e, x.grid.scale, dtype);
    if (x.grid.scale->dtype != dtype)
        scale = t_may_round(e, scale);
    return t_mul(e, steps, t_broadcast(e, scale, t_shape(steps)));
}

static Tensor *product(Eval *e, Tensor *a, Tensor *b, const Windows *windows)
{
    return windows ? math_convolution(e, a, b, NULL, *windows) : math_matmul(e, a, b);
}

// Doubles multiply and add small integers exactly, and far faster than integers do.
static Expr *product_without_budget(Eval *e, Expr *a, Expr *b, const Windows *windows)
{
    if (!a || !b)
        return NULL;
    Mode mode = e->rules.mode;
    e->rules.mode = mode == MODE_BUDGET ? MODE_VALUES : mode;
    Tensor *y = product(e, t_exact(e, a, DTYPE_F64), t_exact(e, b, DTYPE_F64), windows);
    e->rules.mode = mode;
    return y->value;
}

Tensor *math_product_of_steps(Eval *e, Quantised a, Quantised b, const Windows *windows)
{
    Record *r = &e->record;
    Tensor *left = steps_of(e, a, DTYPE_F32), *right = steps_of(e, b, DTYPE_F32);
    if (t_is_float(a.codes) || t_is_float(b.codes))
        return product(e, left, right, windows);
    Expr *left_squares = MAP(r, FN_MUL, left->value, left->value),
         *right_squares = noise_add(e, MAP(r, FN_MUL, right->value, right->value), right->noise);
    return t_result(e, DTYPE_F32, product_without_budget(e, left->value, right->value, windows),
                    noise_add(e, product_without_budget(e, left->noise, right_squares, windows),
                              product_without_budget(e, left_squares, right->noise, windows)));
}

Tensor *math_integer_product(Eval *e, Quantised a, Quantised b, const Windows *windows)
{
    if (t_is_float(a.codes) || t_is_float(b.codes))
        return eval_fail(e, "its operands must be integers");
    Record *r = &e->record;
    Tensor *total = math_product_of_steps(e, a, b, windows);
    return t_result(e, DTYPE_I32, MAP(r, FN_TO_INT, total->value, expr_int(r, DTYPE_I32)),
                    noise_through(e, expr_float(r, SCORE_LIMIT), total->noise));
}

Tensor *math_requantise(Eval *e, Tensor *product, Tensor *scale, Grid grid)
{
    Tensor *factor = stored(e, t_div(e, stored(e, scale), grid.scale));
    factor = t_broadcast(e, t_treat_as(e, factor, DTYPE_F32), t_shape(product));
    return nearest_codes(e, t_finish(e, t_mul(e, t_finish(e, product), factor)), grid);
}
