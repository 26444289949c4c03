// Numbers that are rounded in another way, or to fewer bits, than the graph says.
#include "judge/explain/hypothesis.h"
#include "runtime/ops/math/quantised.h"
#include "runtime/tensor/noise.h"

static bool has_integer_codes(const LoweringCall *invoked)
{
    return !dtype_is_float(((Grid *)invoked->parameters)->dtype);
}

static bool codes_are_cut(Eval *e, LoweringCall *invoked, Guess *guess)
{
    const Grid *grid = invoked->parameters;
    int choice = guess_choice(guess, 3);
    if (!has_integer_codes(invoked) || (choice == 2 && !grid->zero))
        return false;
    Tensor *zero = choice == 2 ? t_treat_as(e, grid->zero, OPERAND(0)->dtype) : t_scalar(e, 0);
    Tensor *cut = t_round_whole(e, choice == 1 ? FN_FLOOR : FN_TRUNC, t_add(e, OPERAND(0), zero));
    OPERAND(0) = t_sub(e, cut, zero);
    return guess_says(guess, "The codes are %s, and not rounded to nearest.",
                      choice == 1 ? "rounded down" : "truncated");
}

static bool ties_go_one_way(Eval *e, LoweringCall *invoked, Guess *guess)
{
    Record *r = &e->record;
    bool goes_up = guess_choice(guess, 2);
    Tensor *steps = OPERAND(0);
    Expr *x = steps->value, *below = MAP(r, FN_FLOOR, x), *above = MAP(r, FN_CEIL, x);
    Expr *taken = goes_up ? above : MAP(r, FN_SELECT, MAP(r, FN_SIGN_BIT, x), below, above);
    Expr *is_tie = MAP(r, FN_EQUAL, MAP(r, FN_SUB, x, below), expr_float(r, 0.5));
    OPERAND(0) = t_with(e, steps, MAP(r, FN_SELECT, is_tie, taken, x), steps->noise);
    return has_integer_codes(invoked) &&
           guess_says(guess, "Exact halves are rounded %s, and not to the even code.",
                      goes_up ? "up" : "away from zero");
}

static bool codes_saturate_otherwise(Eval *e, LoweringCall *invoked, Guess *guess)
{
    Record *r = &e->record;
    Grid *grid = invoked->parameters;
    if (!has_integer_codes(invoked)) {
        grid->overflows = !grid->overflows;
        return guess_says(guess, "What is beyond the range %s.",
                          grid->overflows ? "does not saturate"
                                          : "saturates, where the graph says that it must not");
    }
    Tensor *steps = OPERAND(0);
    Expr *zero = grid->zero ? t_treat_as(e, grid->zero, steps->dtype)->value : expr_float(r, 0);
    Expr *code = MAP(r, FN_ADD, MAP(r, FN_RINT, steps->value), zero), *other = NULL;
    bool wraps = guess_choice(guess, 2) == 0;
    if (wraps)
        other = MAP(r, FN_FROM_INT,
                    MAP(r, FN_WRAP_TO, MAP(r, FN_TO_INT, code, expr_int(r, DTYPE_I64)),
                        expr_int(r, grid->dtype)));
    else
        other = MAP(r, FN_MAX, code, expr_float(r, -dtype_traits(grid->dtype).largest));
    OPERAND(0) =
        t_with(e, steps, MAP(r, FN_ADD, steps->value, MAP(r, FN_SUB, other, code)), steps->noise);
    return guess_says(guess,
                      wraps ? "Codes beyond the range wrap around, and do not saturate."
                            : "The codes saturate symmetrically, and never take the lowest value.");
}

typedef struct Narrowing {
    DType dtype;
    bool is_scaled, by_channel;
    const char *name;
} Narrowing;

// `across` has the axes that a channel's scale covers.
static Tensor *narrowed(Eval *e, Tensor *x, const Narrowing *how, Axes across)
{
    Tensor *exact = t_treat_as(e, t_without_noise(e, x), DTYPE_F32),
           *scale = t_full(e, DTYPE_F32, &(Shape){0}, 1);
    if (how->is_scaled) {
        Tensor *peak = t_max(e, t_abs(e, exact), across); // first, as that is the order in memory
        peak = how->by_channel ? peak : t_max(e, peak, axes_from(0, t_rank(x)));
        scale = t_maximum(e, t_div(e, peak, t_scalar(e, dtype_traits(how->dtype).largest)),
                          t_scalar(e, 1e-30));
    }
    // A sample needs the scales of its own channels alone.
    Grid grid = {e->is_lazy && how->by_channel ? scale : t_settle(e, scale), .dtype = how->dtype};
    Tensor *codes = math_quantise(e, t_treat_as(e, x, DTYPE_F32), grid);
    return t_treat_as(e, math_dequantise(e, (Quantised){codes, grid}, DTYPE_F32), x->dtype);
}

static bool operands_are_quantised(Eval *e, LoweringCall *invoked, Guess *guess)
{
    static const Narrowing WAYS[] = {
        {DTYPE_F8E4M3FN, false, false, "FP8 E4M3"},
        {DTYPE_F8E4M3FN, true, false, "FP8 E4M3, with one scale"},
        {DTYPE_F8E4M3FN, true, true, "FP8 E4M3, with a scale for each channel"},
        {DTYPE_F8E5M2, false, false, "FP8 E5M2"},
        {DTYPE_I8, true, false, "int8, with one scale"},
        {DTYPE_I8, true, true, "int8, with a scale for each channel"}};
    int choice = guess_choice(guess, 2 * COUNT_OF(WAYS));
    const Narrowing *how = &WAYS[choice / 2];
    Tensor *x = OPERAND(0), *weight = OPERAND(1);
    if (!t_is_float(x) || !t_is_float(weight) || t_rank(x) < 2)
        return false;
    bool is_matmul = invoked->lowering == LOWERING_MATMUL;
    OPERAND(1) = narrowed(e, weight, how,
                          is_matmul ? 1U << (t_rank(weight) - 2) : axes_from(1, t_rank(weight)));
    if (choice % 2)
        OPERAND(0) =
            narrowed(e, x, how, is_matmul ? 1U << (t_rank(x) - 1) : axes_from(0, t_rank(x)));
    return guess_says(guess, "It is the product with %s in %s.",
                      choice % 2 ? "both operands" : "the weights", how->name);
}

// Such a variance depends on the order of the sum. So each row's is read off the capture, and must
// be one that the cancellation can give.
static bool variance_in_one_pass(Eval *e, LoweringCall *invoked, Guess *guess)
{
    Record *r = &e->record;
    const Norm *spec = invoked->parameters;
    Tensor *x = OPERAND(0), *mean = OPERAND(1), *variance = OPERAND(2);
    if (!mean || !guess->captured || !dtype_is_float(guess->captured->dtype) ||
        shape_count(&guess->captured->shape) != shape_count(t_shape(x)))
        return false;
    Expr *y = expr_reshape(r, expr_array(r, &(Array){.view = *guess->captured}), t_shape(x));
    Expr *unit = MAP(r, FN_SUB, x->value, mean->value), *epsilon = expr_float(r, spec->epsilon);
    unit = OPERAND(3) ? MAP(r, FN_MUL, unit, OPERAND(3)->value) : unit;
    y = OPERAND(4) ? MAP(r, FN_SUB, y, OPERAND(4)->value) : y;
    Expr *deviation = MAP(r, FN_DIV, expr_reduce(r, FN_ADD, MAP(r, FN_MUL, unit, unit), spec->axes),
                          expr_reduce(r, FN_ADD, MAP(r, FN_MUL, unit, y), spec->axes));
    Expr *found = MAP(r, FN_SUB, MAP(r, FN_MUL, deviation, deviation), epsilon);
    // NaN is the root of a variance below zero.
    found = MAP(r, FN_SELECT, MAP(r, FN_EQUAL, found, found), found,
                expr_float(r, -2 * spec->epsilon - 1e-30));
    Expr *reach = noise_reach(e, math_one_pass_noise(e, x, spec->axes));
    Expr *is_possible =
        MAP(r, FN_LESS_EQUAL, MAP(r, FN_ABS, MAP(r, FN_SUB, found, variance->value)), reach);
    OPERAND(2) = t_with(e, variance, MAP(r, FN_SELECT, is_possible, found, variance->value), NULL);
    return guess_says(guess, "Each row is right but for its variance, which is off as E[x^2] - "
                             "E[x]^2 is when the mean is large.");
}

#define ROUND_TO_EVEN "Round to nearest even, as rint does."
#define QUANTISE_THE_GRAPH \
    "If that is meant, check against the quantised graph, which --passes fake-quant can make."

const Hypothesis ROUNDINGS[] = {
    {CAUSE_ROUNDING, LOWERING_CODES, ties_go_one_way, ROUND_TO_EVEN},
    {CAUSE_ROUNDING, LOWERING_CODES, codes_are_cut, ROUND_TO_EVEN},
    {CAUSE_ROUNDING, LOWERING_CODES, codes_saturate_otherwise,
     "Clamp to the range that the graph's dtype has."},
    {CAUSE_PRECISION, LOWERING_MATMUL, operands_are_quantised, QUANTISE_THE_GRAPH},
    {CAUSE_PRECISION, LOWERING_CONVOLUTION, operands_are_quantised, QUANTISE_THE_GRAPH},
    {CAUSE_PRECISION, LOWERING_NORM, variance_in_one_pass,
     "Subtract the mean before squaring, or use Welford's method.", .reads_capture = true},
    {0},
};
