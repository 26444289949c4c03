// A copy of a model that later rewriting leaves as it is.
#pragma once

#include "ir/graph.h"

// It shares the model's strings and tensors, and so must be freed, with model_free, before it is.
Model *model_snapshot(const Model *model);
