// The pieces that noise rules are built from. As a noise, NULL means none.
#pragma once

#include "runtime/tensor/tensor.h"

Format format_of(DType dtype);
Format format_coarser(Format a, Format b);
// What a value of `dtype` is really stored as.
Format rules_storage(const Rules *rules, DType dtype);
// What arithmetic on it is done in.
Format rules_working(const Rules *rules, DType dtype);

// Whether the kernel keeps in 16 bits what `term` speaks of, where its result is of `dtype`. It
// never does if that is stored as finely as it is computed.
bool eval_keeps_narrow(Eval *e, DType dtype, BudgetTerm term);
// What a partial sum or product of `dtype` is kept in, by an operator that some kernels keep
// narrow.
Format eval_partial_format(Eval *e, DType dtype);

enum { TENSOR_CORE_STEP = 16 }; // the terms that one adds up before it rounds its total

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
// `x` with `extra` added to its noise.
Tensor *t_plus_noise(Eval *e, const Tensor *x, Expr *extra);
// The unrounded result of arithmetic. `noise` is broadcast, and dropped if there is no budget.
Tensor *t_result(Eval *e, DType dtype, Expr *value, Expr *noise);
Tensor *t_without_noise(Eval *e, const Tensor *x);
// That of a folded weight which has no noise of its own.
Expr *noise_of_folding(Eval *e, const Tensor *x);
// Gives both one dtype, and returns it.
DType t_unify(Eval *e, Tensor **a, Tensor **b);

// scatter_sums.c. The noise of `result`, which a scatter adds or multiplies together in each place.
Expr *noise_of_scatter(Eval *e, Tensor *x, Tensor *indices, Tensor *updates, int axis, Expr *result,
                       bool adds);
// What puts an error of `lost` within reach, even if every element has it.
Expr *noise_of_stalling(Eval *e, Expr *lost);
