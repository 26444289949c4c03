// Executing a model on the reference runtime. Each node is computed in double, and its results
// are rounded once to their dtype.
#pragma once

#include "ir/graph.h"
#include "ir/tensorio/tensor_set.h"
#include "runtime/kernels/backend.h"

// Adds the outputs to `results`; with `everything`, the inputs and every intermediate too.
// `results` may view the model's and the inputs' memory.
bool model_run(Model *model, const Backend *backend, const TensorSet *inputs, bool everything,
               TensorSet *results, Error *error);
