// What the parts of the record share.
#pragma once

#include "runtime/record/record.h"

// An expression of `kind`; or an unknown one if an operand or the shape is not known, or after an
// error. A constructor fills in only what is not unknown.
Expr *expr_new(Record *r, ExprKind kind, bool is_float, const Shape *shape, Expr *const *operands,
               int count);

// One that does to `operands` what `x` does to its own.
Expr *expr_like(Record *r, const Expr *x, const Shape *shape, Expr *const *operands, int count);
// That of computing so much of `x`, in elements.
double expr_work(const Expr *x, const Shape *part);

// tiles.c
// Whether a large tensor has yet to be computed on the way to `x`.
bool expr_involves_large(Record *r, Expr *x);
// Makes ready what is large, or made from what is, as far as tiles can.
void tiles_compute(Record *r, Expr *const *roots, int count);
// Adds to `score`. The operands are as for score_run.
bool tiles_score(Record *r, Expr *const operands[3], Score *score);
double tiles_element(Record *r, Expr *x, int64_t index);

// launch.c. The operands are ready, or are fused into it.
void expr_run(Record *r, Expr *x);
// Of the exact value, its variance and the capture, in that order. `score` has its threshold.
bool score_run(Record *r, Expr *const operands[3], Score *score);

#define SHAPE_TEXT(r, shape) shape_text(&(r)->arena, (r)->symbols, shape)
