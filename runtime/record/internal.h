// What the parts of the record share.
#pragma once

#include "runtime/record/record.h"

// An expression of `kind`; or an unknown one if an operand or the shape is not known, or after an
// error. A constructor fills in only what is not unknown.
Expr *expr_new(Record *r, ExprKind kind, bool is_float, const Shape *shape, Expr *const *operands,
               int count);

// launch.c. The operands are ready, or are fused into it.
void expr_run(Record *r, Expr *x);
// Of the exact value, its variance and the capture, in that order.
bool score_run(Record *r, Expr *const operands[3], Score *score);

#define SHAPE_TEXT(r, shape) shape_text(&(r)->arena, (r)->symbols, shape)
