// The usual budget of a sum is the mean over all orders of its terms, and a thorough one follows
// the order in which they are stored. A kernel has its own. Each lane of a vector takes every nth
// term, and a convolution over channels-last data takes one tap of every channel before the next.
// If the signs of the terms keep step with that, the partial sums grow far beyond what either
// foresees.
#include "runtime/tensor/patterned.h"

#include "runtime/tensor/noise.h"

// The worst order adds the terms of one sign, and then the others. Its partial sums rise to half of
// Σ|t| and fall again, so that their mean square is (Σ|t|)²/12.
static Expr *worst_order_noise(Eval *e, Expr *size_sum, Dim terms, Format format)
{
    return noise_rounded(e, size_sum, NULL, format, (double)terms / 12);
}

Expr *any_order_noise_of_sum(Eval *e, const Tensor *x, Axes axes, Format format)
{
    Record *r = &e->record;
    if (!eval_has_term(e, TERM_ANY_ORDER))
        return NULL;
    Expr *size_sum = expr_reduce(r, FN_ADD, MAP(r, FN_ABS, x->value), axes);
    return worst_order_noise(e, size_sum, t_count(e, x, axes), format);
}

Expr *any_order_noise_of_product(Eval *e, const Tensor *a, const Tensor *b, Format format)
{
    Record *r = &e->record;
    if (!eval_has_term(e, TERM_ANY_ORDER))
        return NULL;
    Expr *size_sum = expr_matmul(r, MAP(r, FN_ABS, a->value), MAP(r, FN_ABS, b->value));
    return worst_order_noise(e, size_sum, t_dim(e, a, -1), format);
}

static Expr *transposed(Record *r, Expr *x)
{
    return expr_transpose(r, x, MAX(x->shape.rank - 1, 0), MAX(x->shape.rank - 2, 0));
}

// Under autocast or TF32, all pixels of a flat patch get one error, so their terms are summed
// before they are squared. The elements are known as they were before that rounding. So only those
// that are equal then count as alike, and one that the narrow format holds has no error to share.
Expr *flat_column_noise(Eval *e, const Tensor *a, const Tensor *b)
{
    Record *r = &e->record;
    Format narrow = format_coarser(b->copy, e->rules.operands);
    if (b->constant || !narrow.bits || narrow.bits >= format_of(b->dtype).bits ||
        narrow.bits > format_of(DTYPE_F16).bits)
        return NULL;
    DType like = narrow.bits > format_of(DTYPE_BF16).bits ? DTYPE_F16 : DTYPE_BF16;
    Expr *columns = transposed(r, b->value), *rows = transposed(r, a->value);
    Expr *is_held = MAP(r, FN_EQUAL, columns, MAP(r, FN_ROUND_TO, columns, expr_int(r, like)));
    columns = MAP(r, FN_SELECT, is_held, expr_float(r, 0), columns);
    Expr *excess = MAP(r, FN_SUB, expr_grouped_squares(r, columns, columns, rows),
                       expr_matmul_squares(r, columns, rows));
    return MAP(r, FN_MUL, MAP(r, FN_MAX, transposed(r, excess), expr_float(r, 0)),
               expr_float(r, pow(format_unit(narrow), 2) / 3));
}
