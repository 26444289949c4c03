// Linear algebra beyond the plain matrix product.
#pragma once

#include "runtime/tensor/tensor.h"

// einsum.c. `path` names the pairs to contract, each product going to the end of the operands. If
// it is empty, they are taken from the left.
Tensor *math_einsum(Eval *e, const char *equation, Tensor *const *operands, int count, Ints path);

// determinant.c. Of the last two axes.
Tensor *math_determinant(Eval *e, Tensor *x);

// algebra.c
// From each row of `a` to each row of `b`, in the norm of this order.
Tensor *math_distances(Eval *e, Tensor *a, Tensor *b, double order);
// The same for order 2, as |a|² - 2a·b + |b|². That cancels between close rows.
Tensor *math_distances_by_product(Eval *e, Tensor *a, Tensor *b);
// From each row of a matrix to each later one.
Tensor *math_distances_within(Eval *e, Tensor *x, double order);
// The axis is dropped. A length counts as no less than `epsilon`.
Tensor *math_cosine_similarity(Eval *e, Tensor *a, Tensor *b, int64_t axis, double epsilon);

// A factor with three axes has a matrix for each group. One with two is cut into groups at `ends`:
// along the inner axis if the other is cut too, and otherwise along its outer one.
typedef struct Grouped {
    Tensor *a, *b;
    Tensor *ends; // NULL if neither is cut
    // The scales of each group's rows and columns, group after group. Both may be NULL.
    Tensor *by_row, *by_column;
} Grouped;

Tensor *math_grouped_matmul(Eval *e, Grouped g);
