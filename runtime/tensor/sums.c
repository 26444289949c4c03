// Sums, running sums and matrix products.
//
// Adding K terms t to a total S, in a random order, has the variance u²·K·(Σt² + S²)/6. That takes
// the errors to be independent. Where terms repeat they are not, and the total drifts: a thorough
// budget adds (u·Σ|P|/8)², over the partial sums P, in the order in which they are stored.
//
// A kernel has an order of its own. Each lane of a vector takes every nth term, and a convolution
// over channels-last data takes one tap of every channel before the next. If the signs of the terms
// keep step with that, as those of pictures and trained weights may, the partial sums grow far
// beyond what either budget foresees. TERM_ANY_ORDER allows for the worst order.
#include "runtime/tensor/in_order.h"
#include "runtime/tensor/noise.h"
#include "runtime/tensor/rerun.h"

enum { DRIFT_BLOCKS = 8 }; // a matmul's partial sums are sampled this many times

static Format accumulator(const Eval *e, DType dtype)
{
    if (!e->rules.narrow_accumulator)
        return rules_working(&e->rules, dtype);
    // A quarter as many roundings are as good as one more bit.
    Format format = rules_storage(&e->rules, dtype);
    format.bits += ilogb(e->rules.narrow_accumulator) / 2;
    return format;
}

// As a number of roundings, each of (u·v)²/3.
static double roundings_for(Dim terms)
{
    return (double)terms / 2;
}

static Expr *drift_noise(Eval *e, Expr *partial_sum_sizes, Format format)
{
    Record *r = &e->record;
    return MAP(r, FN_SCALE_NOISE, partial_sum_sizes,
               expr_float(r, pow(format_unit(format) / SCORE_LIMIT, 2)));
}

// The worst order adds the terms of one sign, and then the others. Its partial sums rise to half of
// Σ|t| and fall again, so that their mean square is (Σ|t|)²/12.
static Expr *with_worst_order(Eval *e, Expr *noise, Expr *size_sum, Dim terms, Format format)
{
    return noise_add(e, noise, noise_rounded(e, size_sum, NULL, format, (double)terms / 12));
}

// What earlier nodes left in the terms may be one error in them all, as that of a broadcast mean
// is. So a thorough budget also adds up these deviations, and squares their total.
static Expr *common_deviations(Eval *e, const Tensor *x)
{
    return e->rules.thorough && x->noise && !x->unrounded ? MAP(&e->record, FN_SQRT, x->noise)
                                                          : NULL;
}

static Expr *squared(Eval *e, Expr *x)
{
    return x ? MAP(&e->record, FN_MUL, x, x) : NULL;
}

static Tensor *integer_total(Eval *e, const Tensor *x, Expr *value, Expr *noise)
{
    return t_result(e, x->dtype, MAP(&e->record, FN_WRAP_TO, value, expr_int(&e->record, x->dtype)),
                    noise);
}

Tensor *t_sum(Eval *e, Tensor *x, Axes axes)
{
    Record *r = &e->record;
    if (!t_is_float(x))
        return integer_total(e, x, expr_reduce(r, FN_INT_ADD, x->value, axes),
                             expr_reduce(r, FN_ADD, t_noise(e, x), axes));
    Expr *total = expr_reduce(r, FN_ADD, x->value, axes);
    if (!eval_has_budget(e))
        return t_result(e, x->dtype, total, NULL);

    Format format = accumulator(e, x->dtype);
    double roundings = roundings_for(t_count(e, x, axes));
    Expr *noise =
        expr_reduce(r, FN_ADD, noise_rounded(e, x->value, t_noise(e, x), format, roundings), axes);
    noise = noise_rounded(e, total, noise, format, roundings);
    noise = noise_add(e, noise, squared(e, expr_reduce(r, FN_ADD, common_deviations(e, x), axes)));
    if (eval_has_term(e, TERM_ANY_ORDER))
        noise = with_worst_order(e, noise, expr_reduce(r, FN_ADD, MAP(r, FN_ABS, x->value), axes),
                                 t_count(e, x, axes), format);
    if (e->rules.thorough) {
        Expr *partial = MAP(r, FN_ABS, expr_running_sum(r, expr_rows(r, x->value, axes)));
        Expr *sizes = expr_reduce(r, FN_ADD, partial, 1U << MAX(partial->shape.rank - 1, 0));
        noise = noise_add(e, noise, drift_noise(e, expr_reshape(r, sizes, &total->shape), format));
    }
    return t_result(e, x->dtype, in_order_total(e, total, x, axes, FN_ADD), noise);
}

Tensor *t_sum_start(Eval *e, Tensor *x, Dim terms)
{
    if (!eval_has_budget(e) || !t_is_float(x))
        return x;
    Record *r = &e->record;
    Format format = rules_working(&e->rules, x->dtype);
    Expr *noise = noise_rounded(e, x->value, x->noise, format, (double)terms);
    if (e->rules.thorough)
        noise = noise_add(
            e, noise,
            drift_noise(e, MAP(r, FN_MUL, x->value, expr_float(r, (double)terms)), format));
    return t_with(e, x, x->value, noise);
}

Tensor *t_mean(Eval *e, Tensor *x, Axes axes)
{
    // Integers are added at full width, as the mean fits where the sum may not.
    Tensor *mean = t_div(e, t_sum(e, t_is_float(x) ? x : t_cast(e, x, DTYPE_I64), axes),
                         t_int(e, t_count(e, x, axes)));
    return t_is_float(x) ? mean : t_cast(e, mean, x->dtype);
}

// That of running sums which have each been through `additions`.
static Expr *noise_of_additions(Eval *e, const Tensor *x, Expr *totals, Expr *additions,
                                Format format)
{
    Record *r = &e->record;
    Expr *of_terms = expr_running_sum(r, noise_rounded(e, x->value, NULL, format, 0.5));
    return MAP(r, FN_MUL, noise_rounded(e, totals, of_terms, format, 0.5), additions);
}

// A parallel scan takes a total through fewer than it has terms: a thread's run, the levels of a
// tree, and a carry for each earlier block, which is at least a warp wide.
static Expr *additions_in_parallel(Record *r, Expr *terms)
{
    enum { WITHIN_A_BLOCK = 64, LEAST_BLOCK = 32 };
    Expr *carries = MAP(r, FN_DIV, terms, expr_float(r, LEAST_BLOCK));
    return MAP(r, FN_MIN, terms, MAP(r, FN_ADD, carries, expr_float(r, WITHIN_A_BLOCK)));
}

Tensor *t_running_sum(Eval *e, Tensor *x)
{
    Record *r = &e->record;
    Expr *totals = expr_running_sum(r, x->value), *noise = expr_running_sum(r, t_noise(e, x));
    if (!t_is_float(x))
        return integer_total(e, x, totals, noise);
    if (!eval_has_budget(e))
        return t_result(e, x->dtype, totals, NULL);

    Format format = accumulator(e, x->dtype);
    Expr *terms = MAP(r, FN_ADD, MAP(r, FN_FROM_INT, expr_iota(r, &(Shape){1, {t_dim(e, x, -1)}})),
                      expr_float(r, 1));
    noise = noise_add(e, noise, noise_of_additions(e, x, totals, terms, format));
    Format stored = rules_storage(&e->rules, x->dtype);
    if (stored.bits < format.bits && eval_has_term(e, TERM_LONG_TOTAL))
        noise = noise_add(
            e, noise, noise_of_additions(e, x, totals, additions_in_parallel(r, terms), stored));
    noise = noise_add(e, noise, squared(e, expr_running_sum(r, common_deviations(e, x))));
    if (e->rules.thorough)
        noise = noise_add(e, noise,
                          drift_noise(e, expr_running_sum(r, MAP(r, FN_ABS, totals)), format));
    return t_result(e, x->dtype, in_order_running_totals(e, totals, x, FN_ADD), noise);
}

static Axes axis_from_end(const Expr *x, int place)
{
    return 1U << MAX(x->shape.rank - place, 0);
}

// The noise that the terms of a·b bring, with Σt² counted `roundings` times. What is in proportion
// to a term's square goes into one product, so a noisy `a` and a weight `b` need only that one.
static Expr *noise_of_terms(Eval *e, Tensor *a, Tensor *b, Format format, double roundings)
{
    Record *r = &e->record;
    Format narrowed = format_coarser(b->copy, e->rules.operands);
    double weight = (roundings * pow(format_unit(format), 2) + pow(format_unit(narrowed), 2)) / 3;
    Expr *size = a->value, *of_a = noise_rounded(e, a->value, t_noise(e, a), e->rules.operands, 1);
    if (of_a)
        size = MAP(r, FN_SQRT,
                   MAP(r, FN_ADD, MAP(r, FN_MUL, size, size),
                       MAP(r, FN_MUL, of_a, expr_float(r, 1 / weight))));
    Expr *noise = MAP(r, FN_MUL, expr_matmul_squares(r, size, b->value), expr_float(r, weight));
    if (b->noise)
        noise = noise_add(e, noise, expr_matmul_squares(r, a->value, MAP(r, FN_SQRT, b->noise)));
    if (narrowed.bits) {
        Expr *squares =
            expr_reduce(r, FN_ADD, MAP(r, FN_MUL, a->value, a->value), axis_from_end(a->value, 1));
        noise = noise_add(e, noise, MAP(r, FN_MUL, squares, expr_float(r, format_floor(narrowed))));
    }
    return noise;
}

// Σ|P| by the trapezoid rule, so that it too is made of matrix products.
static Expr *partial_sum_sizes(Eval *e, Expr *a, Expr *b, int64_t depth)
{
    Record *r = &e->record;
    int64_t block = (depth + DRIFT_BLOCKS - 1) / DRIFT_BLOCKS;
    Expr *partial = expr_float(r, 0), *sizes = partial;
    for (int64_t start = 0; start < depth && !eval_failed(e); start += block) {
        int64_t count = MIN(block, depth - start);
        Expr *next = MAP(r, FN_ADD, partial,
                         expr_matmul(r, expr_slice(r, a, a->shape.rank - 1, start, count, 1),
                                     expr_slice(r, b, b->shape.rank - 2, start, count, 1)));
        Expr *ends = MAP(r, FN_ADD, MAP(r, FN_ABS, partial), MAP(r, FN_ABS, next));
        sizes = MAP(r, FN_ADD, sizes, MAP(r, FN_MUL, ends, expr_float(r, (double)count / 2)));
        partial = next;
    }
    return sizes;
}

// `x` in the 16-bit dtype that is most like `format`.
static Expr *in_16_bits(Record *r, Expr *x, Format format)
{
    DType like = format.bits > format_of(DTYPE_BF16).bits ? DTYPE_F16 : DTYPE_BF16;
    return MAP(r, FN_ROUND_TO, x, expr_int(r, like));
}

// Elements of `a` with equal `keys` share one rounding error. So their terms in a·b are summed
// before they are squared, and this is what that adds.
static Expr *shared_rounding_noise(Record *r, Expr *a, Expr *keys, Expr *b, Format format)
{
    Expr *excess =
        MAP(r, FN_SUB, expr_grouped_squares(r, a, keys, b), expr_matmul_squares(r, a, b));
    return MAP(r, FN_MUL, MAP(r, FN_MAX, excess, expr_float(r, 0)),
               expr_float(r, pow(format_unit(format), 2) / 3));
}

// Of elements in a row of `a` that were rounded to the same number, as the attention weights of
// repeated tokens are.
static Expr *flat_row_noise(Eval *e, const Tensor *a, const Tensor *b)
{
    Record *r = &e->record;
    Format stored = a->noise ? rules_storage(&e->rules, a->dtype) : a->copy;
    stored = format_coarser(stored, e->rules.operands);
    if (!stored.bits || stored.bits >= format_of(DTYPE_F32).bits)
        return NULL;
    return shared_rounding_noise(r, a->value, in_16_bits(r, a->value, stored), b->value, stored);
}

static Expr *transposed(Record *r, Expr *x)
{
    return expr_transpose(r, x, MAX(x->shape.rank - 1, 0), MAX(x->shape.rank - 2, 0));
}

// Of equal elements in a column of `b`. Under autocast or TF32, all pixels of a flat patch get one
// error. The elements are known as they were before that rounding. So only those that are equal
// then count as alike, and one that the narrow format holds has no error to share.
static Expr *flat_column_noise(Eval *e, const Tensor *a, const Tensor *b)
{
    Record *r = &e->record;
    Format narrow = format_coarser(b->copy, e->rules.operands);
    if (b->constant || !narrow.bits || narrow.bits >= format_of(b->dtype).bits ||
        narrow.bits > format_of(DTYPE_F16).bits)
        return NULL;
    Expr *columns = transposed(r, b->value), *rows = transposed(r, a->value);
    Expr *is_held = MAP(r, FN_EQUAL, columns, in_16_bits(r, columns, narrow));
    columns = MAP(r, FN_SELECT, is_held, expr_float(r, 0), columns);
    return transposed(r, shared_rounding_noise(r, columns, columns, rows, narrow));
}

Tensor *t_matmul(Eval *e, Tensor *a, Tensor *b)
{
    Record *r = &e->record;
    DType dtype = t_unify(e, &a, &b);
    Expr *product = expr_matmul(r, rerun_factor(e, a), rerun_factor(e, b));
    if (!t_is_float(a))
        return integer_total(
            e, a, product,
            noise_add(e, expr_reduce(r, FN_ADD, t_noise(e, a), axis_from_end(a->value, 1)),
                      expr_reduce(r, FN_ADD, t_noise(e, b), axis_from_end(b->value, 2))));
    Dim depth = t_dim(e, a, -1);
    if (!eval_has_budget(e) || eval_failed(e) || depth == 0)
        return t_result(e, dtype, product, NULL);

    Format format = accumulator(e, dtype);
    double roundings = roundings_for(depth);
    Expr *noise = b->noise && !a->noise
                      ? transposed(r, noise_of_terms(e, t_transpose(e, b, -1, -2),
                                                     t_transpose(e, a, -1, -2), format, roundings))
                      : noise_of_terms(e, a, b, format, roundings);
    noise = noise_rounded(e, product, noise, format, roundings);
    if (eval_has_term(e, TERM_ANY_ORDER))
        noise = with_worst_order(e, noise,
                                 expr_matmul(r, MAP(r, FN_ABS, a->value), MAP(r, FN_ABS, b->value)),
                                 depth, format);
    // Tensor cores may cut their operands short and not round them, which scales the whole sum.
    noise = noise_rounded(e, product, noise, e->rules.operands, 1);
    if (e->rules.thorough) {
        noise = noise_add(e, noise,
                          drift_noise(e, partial_sum_sizes(e, a->value, b->value, depth), format));
        noise = noise_add(e, noise, flat_row_noise(e, a, b));
        noise = noise_add(e, noise, flat_column_noise(e, a, b));
    }
    return t_result(e, dtype, in_order_matmul(e, product, a, b), noise);
}
