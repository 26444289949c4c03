// What the elementwise noise rules share.
#pragma once

#include "runtime/tensor/noise.h"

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

// Where a function may be on either side of a jump, the budget reaches the other side.
static inline Expr *noise_of_jump(Eval *e, Expr *is_tie, Expr *height)
{
    Record *r = &e->record;
    Expr *variance = noise_scaled(e, height, expr_float(r, 4 / (SCORE_LIMIT * SCORE_LIMIT)));
    return MAP(r, FN_SELECT, is_tie, variance, expr_float(r, 0));
}
