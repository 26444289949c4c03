// The errors that a rerun makes.
#include "runtime/tensor/rerun.h"

#include "runtime/tensor/noise.h"

// In standard deviations. A 16-bit value's noise is mostly one rounding, which cannot pass √3. A
// wider one's holds the errors of sums and of libm, which have no such bound.
#define NARROW_SHIFT 2.0
#define WIDE_SHIFT 3.0

// What the dtype's range loses is no rounding error, and has a verdict of its own.
static Expr *rounded(Record *r, Expr *value, Format format)
{
    Expr *nearest = MAP(r, FN_ROUND_TO, value, expr_int(r, format.range));
    Expr *is_in_range = MAP(r, FN_IS_FINITE, MAP(r, FN_DIV, nearest, nearest));
    return MAP(r, FN_SELECT, is_in_range, nearest, value);
}

Expr *rerun_result(Eval *e, Expr *value, Format stored)
{
    const Rerun *rerun = e->rules.rerun;
    return rerun && rerun->kind == RERUN_EAGER ? rounded(&e->record, value, stored) : value;
}

// Each element of a factor goes into a whole row of the product, as a query's does into its scores.
static Expr *with_draw_of_noise(Eval *e, const Tensor *x)
{
    Record *r = &e->record;
    Rerun *rerun = e->rules.rerun;
    Expr *noise = t_noise(e, x);
    if (!noise)
        return x->value;
    Expr *draw = noise_jitter(r, t_shape(x), RERUN_COUNT * rerun->disturbed++ + rerun->kind);
    return MAP(r, FN_ADD, x->value, MAP(r, FN_MUL, MAP(r, FN_SQRT, noise), draw));
}

Expr *rerun_factor(Eval *e, const Tensor *x)
{
    const Rerun *rerun = e->rules.rerun;
    if (!rerun || !t_is_float(x) || x->constant || eval_failed(e))
        return x->value;
    if (rerun->kind == RERUN_FUSED)
        return rounded(&e->record, x->value, rules_storage(&e->rules, x->dtype));
    return rerun_is_draw(rerun->kind) ? with_draw_of_noise(e, x) : x->value;
}

Expr *rerun_signs(Eval *e, const Shape *shape)
{
    Record *r = &e->record;
    Rerun *rerun = e->rules.rerun;
    if (!rerun || !rerun_is_draw(rerun->kind) || eval_failed(e))
        return NULL;
    Expr *draw = noise_jitter(r, shape, RERUN_COUNT * rerun->disturbed++ + rerun->kind);
    return MAP(r, FN_SELECT, MAP(r, FN_LESS, draw, expr_float(r, 0)), expr_float(r, -1),
               expr_float(r, 1));
}

static bool is_shifting(const Eval *e)
{
    return e->rules.rerun && e->rules.rerun->kind >= RERUN_FIRST_SHIFT && !eval_failed(e);
}

Tensor *rerun_repeated(Eval *e, Tensor *x, const Shape *shape)
{
    if (!is_shifting(e) || !t_is_float(x) || shape_count(t_shape(x)) >= shape_count(shape))
        return x;
    Expr *noise = t_noise(e, x);
    if (!noise)
        return x;
    Record *r = &e->record;
    Rerun *rerun = e->rules.rerun;
    bool is_narrow = rules_storage(&e->rules, x->dtype).bits < format_of(DTYPE_F32).bits;
    double size = is_narrow ? NARROW_SHIFT : WIDE_SHIFT;
    // The signs are a Hadamard matrix, with a row for each rerun and a column for each value.
    if (__builtin_parity((unsigned)(rerun->kind - RERUN_FIRST_SHIFT) & rerun->disturbed++))
        size = -size;
    // The value's own elements err independently.
    Expr *goes_down = MAP(r, FN_LESS, noise_jitter(r, t_shape(x), 1), expr_float(r, 0));
    Expr *shift = MAP(r, FN_MUL, MAP(r, FN_SQRT, noise),
                      MAP(r, FN_SELECT, goes_down, expr_float(r, -size), expr_float(r, size)));
    return t_with(e, x, MAP(r, FN_ADD, x->value, shift), x->noise);
}

void rerun_operands(Eval *e, Tensor **a, Tensor **b)
{
    if (!is_shifting(e))
        return;
    Shape shape = record_broadcast(&e->record, t_shape(*a), t_shape(*b));
    *a = rerun_repeated(e, *a, &shape);
    *b = rerun_repeated(e, *b, &shape);
}
