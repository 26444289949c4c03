// What a weight is of other weights, found from the elements.
//
// The search looks for what passes do: pieces joined along one axis, each of them a run along that
// axis of an old weight, whose axes may be in another order. Every element is then compared, so
// what it says is so. It may miss what is so, as its work is bounded by the size of the new weight.
#pragma once

#include "ir/binding.h"
#include "ir/graph.h"

typedef struct Derivation {
    const Value *weight;
    const Binding *binding; // its keys are labels in A, or for a meta weight the originals' names
    DType cast_from;        // DTYPE_UNKNOWN if it kept its dtype
    // The pieces are the operands of the binding if that is a concat, and else the binding itself.
    // This has a factor for each, or is NULL if all are 1.
    const double *scales;
} Derivation;

static inline size_t derivation_piece_count(const Derivation *derivation)
{
    return derivation->binding->kind == BINDING_CONCAT ? derivation->binding->operands.count : 1;
}

typedef struct OldWeight {
    const char *label;
    const Data *data; // readable
} OldWeight;

// The old weights, by their first elements. Zero-initialise one to make it.
typedef struct WeightIndex {
    Arena *arena;
    Map by_first_element;
} WeightIndex;

// The index borrows `weight`.
void weight_index_add(WeightIndex *index, const OldWeight *weight);

// The old weights that are worth searching all through.
typedef struct NearWeights {
    const OldWeight *items; // the likeliest first
    size_t count;
    size_t may_be_scaled; // so many of the first
} NearWeights;

// Searches all through the `near` weights in their order, and then tries those in the index that
// start as a piece does.
// The binding is NULL if that does not account for all of `data`, which is readable.
Derivation find_derivation(Arena *arena, const Data *data, NearWeights near, WeightIndex *index);
