// Which weight a weight is, when it has no elements to say so.
//
// A model on the meta device stands for a checkpoint that is loaded later. Each of its weights is
// an *original* of that checkpoint, known by its name and shape, or is made of originals by a pass
// that cut, joined or transposed them. Its *recipe* is the binding that says how:
//
//     'up.weight'<32,16>
//     concat('q.weight'<64,64>[0:32], 'k.weight'<16,64>[0:8], 0)
//
// A recipe names originals, and never the weights of the dump before. So it means the same
// whichever two graphs are compared, and two weights with one recipe have the same elements, but
// for their dtypes.
#pragma once

#include "ir/binding.h"
#include "ir/graph.h"

// Starts the name of an original that a pass computed from weights, and did not just cut or join.
#define COMPUTED_PREFIX "computed "

// That of an original.
const char *recipe_of_original(Arena *arena, const char *name, const Shape *shape);
// NULL unless the weight is on the meta device.
const char *weight_recipe(Arena *arena, const Value *weight);
