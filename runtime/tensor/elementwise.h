// What the elementwise noise rules share.
#pragma once

#include "runtime/tensor/noise.h"
#include "runtime/tensor/ties.h"

enum { LIBM_ROUNDINGS = 4 }; // an error of two roundings' size has the variance of four

// An infinite factor makes the product exact, whatever the noise of the other.
static inline Expr *noise_scaled(Eval *e, Expr *factor, Expr *noise)
{
    return noise ? MAP(&e->record, FN_SCALE_NOISE, factor, noise) : NULL;
}

// Whether `noise` can carry a value across `distance`. Never where it is zero.
static inline Expr *noise_spans(Eval *e, Expr *distance, Expr *noise)
{
    return MAP(&e->record, FN_LESS, MAP(&e->record, FN_ABS, distance), noise_reach(e, noise));
}

// `y`, which may be on the other side of a jump where `is_tie`, and is then greater by `height`.
static inline Tensor *with_jump(Eval *e, Tensor *y, Expr *is_tie, Expr *height)
{
    Record *r = &e->record;
    if (t_settles_steps(e, t_shape(y))) {
        Expr *other = MAP(r, FN_ADD, y->value, height);
        Expr *noise = noise_rounded(e, other, y->noise, rules_working(&e->rules, y->dtype), 1);
        return t_one_of(e, is_tie, (Tensor *[]){y, t_with(e, y, other, noise)}, 2);
    }
    Expr *variance = noise_scaled(e, height, expr_float(r, 4 / (SCORE_LIMIT * SCORE_LIMIT)));
    return t_plus_noise(e, y, MAP(r, FN_SELECT, is_tie, variance, expr_float(r, 0)));
}
