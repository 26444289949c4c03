// The noise of what a scatter adds or multiplies together in each place.
//
// Unlike a reduction, a scatter has no accumulator to keep wide. A usual kernel updates the result
// itself, and on a GPU does so atomically and in no fixed order.
#include "runtime/tensor/noise.h"

// Each update may be rounded to the dtype as it lands, in any order. No total is above `bound`.
static Expr *roundings_within(Eval *e, DType dtype, Expr *bound, Expr *count)
{
    Record *r = &e->record;
    Expr *roundings = count;
    if (e->rules.thorough) // like updates round alike, so the worst case must be within reach
        roundings = MAP(r, FN_ADD, count,
                        MAP(r, FN_SCALE_NOISE, count, expr_float(r, 3 / pow(2 * SCORE_LIMIT, 2))));
    return MAP(r, FN_MUL, roundings,
               noise_rounded(e, bound, NULL, rules_storage(&e->rules, dtype), 1));
}

// As a deviation, and a share of the sum's size. It puts an eighth of that within reach, and a
// kernel that loses more is a weak one. With no limit, a long sum in 16 bits could be anything.
#define MOST_LOST_IN_SCATTER (1.0 / 64)

static Expr *roundings_of_sums(Eval *e, Tensor *x, Tensor *indices, Tensor *updates, int axis,
                               Expr *result, Expr *count)
{
    Record *r = &e->record;
    Expr *start = x->value, *terms = updates->value;
    Expr *bound =
        expr_scatter(r, MAP(r, FN_ABS, start), indices->value, MAP(r, FN_ABS, terms), axis, FN_ADD);
    Expr *squares = expr_scatter(r, MAP(r, FN_MUL, start, start), indices->value,
                                 MAP(r, FN_MUL, terms, terms), axis, FN_ADD);
    Expr *size = MAP(r, FN_SQRT, MAP(r, FN_ADD, squares, MAP(r, FN_MUL, result, result)));
    Format stored = rules_storage(&e->rules, x->dtype);
    Expr *most = MAP(r, FN_SCALE_NOISE, size, expr_float(r, pow(MOST_LOST_IN_SCATTER, 2)));
    if (eval_has_term(e, TERM_LONG_TOTAL) || e->rules.narrow_accumulator) // as for any sum
        most =
            MAP(r, FN_MAX, most, MAP(r, FN_MUL, noise_rounded(e, size, NULL, stored, 0.5), count));
    return MAP(r, FN_MIN, roundings_within(e, x->dtype, bound, count),
               MAP(r, FN_ADD, most, MAP(r, FN_MUL, count, expr_float(r, format_floor(stored)))));
}

Expr *noise_of_scatter(Eval *e, Tensor *x, Tensor *indices, Tensor *updates, int axis, Expr *result,
                       bool adds)
{
    Record *r = &e->record;
    Tensor *parts[] = {x, updates};
    Expr *zero = expr_float(r, 0), *noises[2];
    for (int i = 0; i < 2; i++) {
        Expr *value = parts[i]->value,
             *noise = noise_add(e, t_noise(e, parts[i]), expr_broadcast(r, zero, &value->shape));
        noises[i] = adds ? noise : noise_through(e, MAP(r, FN_RECIPROCAL, value), noise);
    }
    Expr *carried = expr_scatter(r, noises[0], indices->value, noises[1], axis, FN_ADD);
    Expr *count = expr_scatter(r, expr_broadcast(r, zero, t_shape(x)), indices->value,
                               expr_float(r, 1), axis, FN_ADD);
    Expr *own = adds ? roundings_of_sums(e, x, indices, updates, axis, result, count)
                     : roundings_within(e, x->dtype, result, count);
    return noise_add(e, adds ? carried : noise_through(e, result, carried), own);
}

// Such an error scores √8, just under the limit of 3 on a typical score.
Expr *noise_of_stalling(Eval *e, Expr *lost)
{
    return MAP(&e->record, FN_SCALE_NOISE, lost, expr_float(&e->record, 1.0 / 8));
}
