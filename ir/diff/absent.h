// Telling apart the weights of two models that have no elements to do it by.
//
// Such a weight is known by its recipe (ir/recipe.h), which for most is just its name and shape. A
// name is evidence only if both models use it for the same thing. So it gives no identity if the
// other model lacks it, or if the names that differ from it only in their numbers have been
// renumbered. A weight without an identity takes its partner from its reader.
#pragma once

#include "ir/graph.h"

// By value id, a number that is equal just for the same weight, or 0. Each is NULL if its model
// lacks no elements.
typedef struct AbsentWeights {
    uint64_t *of_a, *of_b;
} AbsentWeights;

AbsentWeights identify_absent_weights(Arena *arena, const Model *a, const Model *b);
