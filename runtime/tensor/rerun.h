// A budget takes the errors of a sum's terms as independent. They are not where one rounding is in
// all of them, as that of a mean which was subtracted. A rerun makes such errors in the values
// themselves, so that how far its result strays shows how they add up.
#pragma once

#include "runtime/tensor/tensor.h"

typedef enum RerunKind {
    RERUN_EAGER, // rounds each result to its dtype
    RERUN_FUSED, // rounds only the factors of matrix products, as a compiler that fuses the rest
    // Each of these gives the factors of matrix products a draw of their noise. Six leave one
    // estimate of a deviation in 1,000 too small by a factor of 4, which the limit of 8 bears.
    RERUN_FIRST_DRAW,
    // These move each value that is broadcast by about as much as it can be off. They differ in
    // which way each goes, so that errors which cancel in one of them add up in another.
    RERUN_FIRST_SHIFT = RERUN_FIRST_DRAW + 6,
    RERUN_COUNT = RERUN_FIRST_SHIFT + 4
} RerunKind;

static inline bool rerun_is_draw(RerunKind kind)
{
    return kind >= RERUN_FIRST_DRAW && kind < RERUN_FIRST_SHIFT;
}

struct Rerun {
    RerunKind kind;
    unsigned disturbed; // how many values it has moved so far
};

// The primitives call these. Without a rerun of the kind that each serves, it changes nothing.
Expr *rerun_result(Eval *e, Expr *value, Format stored);
Expr *rerun_factor(Eval *e, const Tensor *x);
// In a draw, 1 or -1 for each of these errors, which the caller then makes; and otherwise NULL.
Expr *rerun_signs(Eval *e, const Shape *shape);
// `x` is about to be spread over `shape`.
Tensor *rerun_repeated(Eval *e, Tensor *x, const Shape *shape);
// The two are about to be broadcast against each other.
void rerun_operands(Eval *e, Tensor **a, Tensor **b);
