// A value between the node that made it and those that use it.
#pragma once

#include "runtime/record/deferred.h"
#include "runtime/tensor/tensor.h"

typedef enum Holding {
    HOLDS_TENSOR,
    HOLDS_COMPLEX, // as a real tensor with a last axis of two
    HOLDS_SEQUENCE,
    HOLDS_NOTHING // an optional that is empty; one that is not is simply its element
} Holding;

typedef struct Held {
    Array value;                // has only a shape, and no base, if the elements are not known
    Array noise;                // has no base if there is none
    Deferred *deferred;         // of both, if they are large and have not been computed
    Tensor traits;              // without its expressions
    bool has_faulty_non_finite; // so what those elements touch cannot be judged
    Holding kind;
    struct Held **items; // of a sequence
    size_t count;
} Held;

// A slot owns what it points at, and may be NULL. This gives it a share of `held`, or empties it.
void held_assign(Held **slot, const Held *held);
void held_insert(Held *sequence, size_t place, const Held *item);
void held_erase(Held *sequence, size_t place);
// Empty slots, which are emptied again with the evaluation.
Held **held_slots(Eval *e, size_t count);

// It borrows the elements, and takes them as `dtype`.
Held held_viewing(const View *view, DType dtype);
// Elements that are not known.
Held held_unknown(DType dtype, const Shape *shape);
// Computes `x`. The result borrows from the evaluation.
Held held_computed(Eval *e, Tensor *x);
// Leaves `x` for each use to compute, if it can. The result borrows likewise.
Held held_deferred(Eval *e, Tensor *x);
bool held_has_noise(const Held *held);
// It borrows `held`. Fails on what is no tensor.
Tensor *held_tensor(Eval *e, const Held *held);
// The type of a tensor, as a graph would declare it.
Type held_type(const Held *held);
