// Writing or accumulating elements at indices.
#pragma once

#include "runtime/tensor/tensor.h"

// What becomes of the updates that land in one place.
typedef struct Merging {
    Function combine;  // as for t_scatter
    bool averages;     // a sum is divided by its count, and an integer then rounds down
    bool leaves_out_x; // what was there is kept only if nothing lands on it
} Merging;

// `updates` broadcasts to `indices`, which may be smaller than `x` on any axis. A negative index
// counts from the end.
Tensor *math_scatter_elements(Eval *e, Tensor *x, Tensor *indices, Tensor *updates, int64_t axis,
                              Merging merging);
// The inverse of math_take_at. `updates` broadcasts to what that would take.
Tensor *math_put_at(Eval *e, Tensor *x, int axes, Tensor *positions, Tensor *updates,
                    Merging merging);
// Merges each of `rows` into the one of `count` bags that it names. One that names the next bag is
// left out, and a bag that gets none is zero.
Tensor *math_bags(Eval *e, Tensor *rows, Tensor *bags, Dim count, Merging merging);
