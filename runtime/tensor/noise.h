// The pieces that noise rules are built from. As a noise, NULL means none.
#pragma once

#include "runtime/tensor/tensor.h"

Format format_of(DType dtype);
Format format_coarser(Format a, Format b);
// What a value of `dtype` is really stored as.
Format rules_storage(const Rules *rules, DType dtype);
// What arithmetic on it is done in.
Format rules_working(const Rules *rules, DType dtype);

// What a partial sum or product of `dtype` is kept in, by an operator that some kernels keep
// narrow.
Format eval_partial_format(Eval *e, DType dtype);

// The unit roundoff u.
static inline double format_unit(Format format)
{
    return format.bits ? ldexp(1, -format.bits) : 0;
}

// The variance that is left near zero, from subnormals or their flushing.
double format_floor(Format format);

static inline bool eval_has_budget(const Eval *e)
{
    return e->rules.mode == MODE_BUDGET;
}

Expr *noise_add(Eval *e, Expr *a, Expr *b);
// `noise` through a derivative.
Expr *noise_through(Eval *e, Expr *slope, Expr *noise);
// Adds `roundings` roundings of `value`, each of variance (u·value)²/3.
Expr *noise_rounded(Eval *e, Expr *value, Expr *noise, Format format, double roundings);
// Adds one, except to a small whole number from exact operands.
Expr *noise_ieee_rounded(Eval *e, Expr *value, Expr *noise, Format format);
// 0 where `noise` is finite, and not finite where it is not.
Expr *noise_only_undecided(Eval *e, Expr *noise);
// How far from its exact value an element may lie.
Expr *noise_reach(Eval *e, Expr *noise);
// Numbers of variance 1 that pass for random, and are the same in every run.
Expr *noise_jitter(Record *r, const Shape *shape, double seed);
// `value`, with an infinity for each element that `format` cannot hold.
Expr *value_within_range(Eval *e, Expr *value, Format format);

// What orders as `x` does, under the signed or the floating-point functions. Its own inverse.
Expr *order_key(Eval *e, DType dtype, Expr *x);

// All of the noise that arithmetic on `x` sees. What depends on a tie cannot be judged.
Expr *t_noise(Eval *e, const Tensor *x);
// `x` with other expressions; `noise` is broadcast.
Tensor *t_with(Eval *e, const Tensor *x, Expr *value, Expr *noise);
// The unrounded result of arithmetic. `noise` is broadcast, and dropped if there is no budget.
Tensor *t_result(Eval *e, DType dtype, Expr *value, Expr *noise);
Tensor *t_without_noise(Eval *e, const Tensor *x);
// That of a folded weight which has no noise of its own.
Expr *noise_of_folding(Eval *e, const Tensor *x);
// Gives both one dtype, and returns it.
DType t_unify(Eval *e, Tensor **a, Tensor **b);
