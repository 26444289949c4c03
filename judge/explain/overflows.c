// Formulas that are right on paper, and leave the range of their dtype on the way; and the
// guards against that in a softmax, where they go wrong.
#include "judge/explain/hypothesis.h"
#include "runtime/tensor/noise.h"

enum { SMALLEST_BLOCK = 16, BLOCK_SIZES = 4 }; // of keys, in the usual attention kernels

// What the operand is stored in, or the one that a kernel works in.
static bool choose_format(Eval *e, const Tensor *x, bool is_stored, Format *format)
{
    Format working = rules_working(&e->rules, x->dtype);
    *format = is_stored ? rules_storage(&e->rules, x->dtype) : working;
    return t_is_float(x) && (!is_stored || format->range != working.range);
}

// Rounded too, as what underflows is lost as surely as what overflows.
static Tensor *kept_in(Eval *e, Tensor *x, Format format)
{
    Record *r = &e->record;
    return t_with(e, x, MAP(r, FN_ROUND_TO, x->value, expr_int(r, format.range)),
                  noise_rounded(e, x->value, x->noise, format, 2));
}

static bool ratio_of_exponentials(Eval *e, LoweringCall *invoked, Guess *guess)
{
    Function function = *(Function *)invoked->parameters;
    Tensor *x = OPERAND(0), *one = t_scalar(e, 1);
    int choice = guess_choice(guess, 4);
    bool is_symmetric = choice / 2;
    Format format;
    if ((function != FN_TANH && (function != FN_SIGMOID || is_symmetric)) ||
        !choose_format(e, x, choice % 2, &format))
        return false;
    double factor = function == FN_TANH && !is_symmetric ? 2 : 1;
    Tensor *up = kept_in(e, t_apply(e, FN_EXP, t_mul(e, x, t_scalar(e, factor))), format);
    Tensor *other = is_symmetric ? kept_in(e, t_apply(e, FN_EXP, t_neg(e, x)), format) : one;
    OPERAND(1) = t_div(e, function == FN_TANH ? t_sub(e, up, other) : up, t_add(e, up, other));
    return guess_says(
        guess, "It fails just where %s is above %.3g, as when %s is computed from exp(%s) in %s.",
        is_symmetric ? "the input's size" : "the input",
        log(dtype_traits(format.range).largest) / factor,
        function == FN_TANH ? "tanh" : "a sigmoid", factor == 2 ? "2x" : "x",
        dtype_name(format.range));
}

static bool softplus_by_exp(Eval *e, LoweringCall *invoked, Guess *guess)
{
    Format format;
    if (*(Function *)invoked->parameters != FN_SOFTPLUS ||
        !choose_format(e, OPERAND(0), guess_choice(guess, 2), &format))
        return false;
    OPERAND(1) = t_apply(e, FN_LOG1P, kept_in(e, t_apply(e, FN_EXP, OPERAND(0)), format));
    return guess_says(guess,
                      "It fails just where the input is above %.3g, as when softplus is computed "
                      "from exp(x) in %s.",
                      log(dtype_traits(format.range).largest), dtype_name(format.range));
}

// A mask is at most the lowest f16, and a score that is added to it leaves it below half of that.
static Tensor *is_wholly_masked(Eval *e, Tensor *logits, Axes axes)
{
    return t_less(e, t_max(e, t_without_noise(e, logits), axes),
                  t_scalar(e, -dtype_traits(DTYPE_F16).largest / 2));
}

// A row that is all masked goes wrong with the maximum too, and so is no evidence of its lack.
static bool without_the_maximum(Eval *e, LoweringCall *invoked, Guess *guess)
{
    Tensor *x = OPERAND(0);
    int choice = guess_choice(guess, 3);
    Format format;
    if (!choose_format(e, x, choice > 0, &format))
        return false;
    Axes axes = *(Axes *)invoked->parameters;
    Tensor *terms = kept_in(e, t_apply(e, FN_EXP, x), format), *total = t_sum(e, terms, axes);
    total = choice == 1 ? total : kept_in(e, total, format);
    Tensor *result = invoked->lowering == LOWERING_SOFTMAX ? t_div(e, terms, total)
                     : invoked->lowering == LOWERING_LOG_SUM_EXP
                         ? t_apply(e, FN_LOG, total)
                         : t_sub(e, x, t_apply(e, FN_LOG, total));
    OPERAND(1) = t_where(e, is_wholly_masked(e, x, axes), OPERAND(1), result);
    return guess_says(guess, "It is what exp(x)%s gives in %s, with no maximum taken off first.",
                      choice == 2 ? " and its sum" : "", dtype_name(format.range));
}

static bool squares_overflow(Eval *e, LoweringCall *invoked, Guess *guess)
{
    Record *r = &e->record;
    Tensor *x = OPERAND(0), *mean = OPERAND(1), *variance = OPERAND(2);
    int choice = guess_choice(guess, mean ? 4 : 2);
    if (choice / 2 && !mean)
        return false;
    bool in_the_sum = choice % 2;
    Format format = rules_storage(&e->rules, x->dtype);
    Expr *offset = choice / 2 ? MAP(r, FN_SUB, x->value, mean->value) : x->value;
    Expr *total = expr_reduce(r, in_the_sum ? FN_ADD : FN_MAX, MAP(r, FN_MUL, offset, offset),
                              ((Norm *)invoked->parameters)->axes);
    Expr *fits = MAP(r, FN_IS_FINITE, value_within_range(e, total, format));
    OPERAND(2) =
        t_with(e, variance, MAP(r, FN_SELECT, fits, variance->value, expr_float(r, INFINITY)),
               variance->noise);
    return guess_says(
        guess,
        "The rows in which %s is beyond %s are divided by infinity, which gives zeros and no NaN.",
        in_the_sum ? "the sum of squares" : "a square", dtype_name(format.range));
}

static bool product_overflows(Eval *e, LoweringCall *invoked, Guess *guess)
{
    Record *r = &e->record;
    Tensor *query = OPERAND(0), *key = OPERAND(1);
    Format format;
    if (!choose_format(e, query, true, &format))
        return false;
    Expr *products = t_matmul(e, query, t_transpose(e, key, -1, -2))->value;
    Expr *peak = expr_reduce(r, FN_MAX, products, 1U << MAX(products->shape.rank - 1, 0));
    Expr *fits = MAP(r, FN_IS_FINITE, value_within_range(e, peak, format));
    OPERAND(0) =
        t_with(e, query, MAP(r, FN_SELECT, fits, query->value, expr_float(r, NAN)), query->noise);
    return guess_says(
        guess,
        "It is NaN for just the queries whose product with a key is beyond %s before it is scaled.",
        dtype_name(format.range));
}

static bool masked_rows_differ(Eval *e, LoweringCall *invoked, Guess *guess)
{
    Axes axes = *(Axes *)invoked->parameters;
    int choice = guess_choice(guess, 3);
    double weights[] = {NAN, 0, 1 / (double)t_count(e, OPERAND(0), axes)};
    OPERAND(1) = t_where(e, is_wholly_masked(e, OPERAND(0), axes), t_scalar(e, weights[choice % 3]),
                         OPERAND(1));
    return guess_says(guess,
                      "It differs just where a row of a softmax is all masked, as in the queries "
                      "that see no key, which get %s.",
                      (const char *[]){"NaN", "zeros", "the mean of all values"}[choice % 3]);
}

// A mask that is off by one would leave the first query no key, which a kernel may guard against.
static bool diagonal_hidden(Eval *e, LoweringCall *invoked, Guess *guess)
{
    Tensor *mask = OPERAND(3);
    Dim tokens = t_dim(e, OPERAND(0), -2);
    if (tokens != t_dim(e, OPERAND(1), -2) || !(mask || ((Attention *)invoked->parameters)->causal))
        return false;
    Tensor *query = t_iota(e, &(Shape){2, {tokens, 1}}), *key = t_iota(e, &(Shape){1, {tokens}});
    Tensor *is_hidden =
        t_equal(e, key, t_where(e, t_less(e, t_int(e, 0), query), query, t_int(e, -1)));
    OPERAND(3) = mask && t_is_float(mask) ? t_where(e, is_hidden, t_scalar(e, -INFINITY), mask)
                 : mask                   ? t_bitwise(e, FN_AND, mask, t_not(e, is_hidden))
                                          : t_not(e, is_hidden);
    return guess_says(guess,
                      "The mask hides the diagonal: no query but the first sees its own key.");
}

// For each logit, the greatest in its block or an earlier one.
static Tensor *running_maximum(Eval *e, Tensor *x, Dim block)
{
    int last = t_rank(x) - 1;
    Dim keys = t_dim(e, x, last), blocks = (keys + block - 1) / block;
    Tensor *split = t_split_axis(e, math_pad(e, x, last, 0, blocks * block - keys, -INFINITY), last,
                                 blocks, block);
    Tensor *peaks = t_transpose(e, t_max(e, split, 2U << last), -1, -2);
    Tensor *is_seen =
        t_less_equal(e, t_iota(e, &(Shape){1, {blocks}}), t_iota(e, &(Shape){2, {blocks, 1}}));
    Tensor *running = t_max(e, t_where(e, is_seen, peaks, t_scalar(e, -INFINITY)), 2U << last);
    running = t_merge_axes(e, t_broadcast(e, running, t_shape(split)), last, last + 2);
    return t_slice(e, running, last, 0, keys, 1);
}

// What is not rescaled keeps each block's terms relative to the maximum as it then was.
static bool not_rescaled(Eval *e, LoweringCall *invoked, Guess *guess)
{
    Record *r = &e->record;
    Tensor *x = t_without_noise(e, OPERAND(0)), *p = OPERAND(1);
    Axes axes = *(Axes *)invoked->parameters;
    int choice = guess_choice(guess, 2 * BLOCK_SIZES);
    Dim block = (Dim)SMALLEST_BLOCK << choice / 2;
    if (!t_rank(x) || t_rank(x) == MAX_RANK || axes != 1U << (t_rank(x) - 1) ||
        block >= t_dim(e, x, -1))
        return false;
    Expr *excess = MAP(
        r, FN_EXP, MAP(r, FN_SUB, t_max(e, x, axes)->value, running_maximum(e, x, block)->value));
    excess = MAP(r, FN_SELECT, MAP(r, FN_IS_FINITE, excess), excess, expr_float(r, 1));
    bool is_the_sum = choice % 2;
    if (is_the_sum)
        excess = MAP(r, FN_DIV, expr_float(r, 1),
                     expr_reduce(r, FN_ADD, MAP(r, FN_MUL, p->value, excess), axes));
    OPERAND(1) = t_mul(e, p, t_with(e, x, expr_broadcast(r, excess, t_shape(x)), NULL));
    return guess_says(guess,
                      "It is an online softmax in blocks of %lld, whose running %s not rescaled "
                      "when the maximum rises.",
                      (long long)block, is_the_sum ? "sum of weights is" : "result is");
}

#define SUBTRACT_THE_MAXIMUM "Subtract each row's maximum before the exponential."

const Hypothesis OVERFLOWS[] = {
    {CAUSE_OVERFLOW, LOWERING_FUNCTION, ratio_of_exponentials,
     "Clamp the input, or take the exponential of -|x|."},
    {CAUSE_OVERFLOW, LOWERING_FUNCTION, softplus_by_exp, "Use max(x, 0) + log1p(exp(-|x|))."},
    {CAUSE_OVERFLOW, LOWERING_SOFTMAX, without_the_maximum, SUBTRACT_THE_MAXIMUM},
    {CAUSE_OVERFLOW, LOWERING_LOG_SOFTMAX, without_the_maximum, SUBTRACT_THE_MAXIMUM},
    {CAUSE_OVERFLOW, LOWERING_LOG_SUM_EXP, without_the_maximum, SUBTRACT_THE_MAXIMUM},
    {CAUSE_OVERFLOW, LOWERING_NORM, squares_overflow, "Compute the statistics in a wider dtype."},
    {CAUSE_OVERFLOW, LOWERING_ATTENTION, product_overflows,
     "Scale the queries first, or keep the scores in f32."},
    {CAUSE_OVERFLOW, LOWERING_SOFTMAX, masked_rows_differ,
     "Leave each query one key, or mask with the lowest value of the scores' own dtype."},
    {CAUSE_OPERAND, LOWERING_ATTENTION, diagonal_hidden,
     "Look for key < query, where key <= query is meant."},
    {CAUSE_OPERAND, LOWERING_SOFTMAX, not_rescaled,
     "Multiply both the result and the sum by exp(old maximum - new maximum) at each block."},
    {0},
};
