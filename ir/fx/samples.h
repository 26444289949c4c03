// The inputs that a .pt2 was exported with.
#pragma once

#include "ir/graph.h"
#include "ir/tensorio/tensor_set.h"

// Fills an empty `set` with a tensor for each of the graph's inputs, under its name. They have the
// types that the file had, whatever sizes were fixed since, and may view the model's files.
//
// False, and the set stays empty, if the model has none or they cannot be read. That is no error,
// since they may hold objects that only Python can make.
bool model_sample_inputs(const Model *model, TensorSet *set);
