// Which part of each operand a part of an expression is computed from.
#pragma once

#include "runtime/record/record.h"

typedef struct Box {
    Shape size;
    int64_t start[MAX_RANK];
} Box;

// Whether a part of `x` can be computed without the rest.
bool expr_is_divisible(const Expr *x);
// The least box around `box` that such an expression can compute.
Box box_computable(const Expr *x, Box box);
// For such a box. It is empty if the operand is not needed.
Box box_of_operand(const Expr *x, int operand, const Box *box);
// The same for a view. It also gives the layout of `box` within the packed elements of the result.
Box box_under_view(const Expr *x, const Box *box, View *layout);
View view_of_box(View view, const Box *box);

// tiles.c: replaces each of `roots` by its elements within `box`, which are computed from no more
// than they need. They broadcast to the shape of the first, and the others may be NULL.
void expr_narrow(Record *r, Expr **roots, int count, const Box *box);
