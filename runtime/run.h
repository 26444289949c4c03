// Executing a model on the reference runtime. Each node is computed in double, and its results
// are rounded once to their dtype.
#pragma once

#include "ir/tensorio/tensor_set.h"
#include "runtime/interpreter/frame.h"

// Adds the outputs to `results`; with `everything`, the inputs and every intermediate too.
// `results` may view the model's and the inputs' memory.
bool model_run(Model *model, const Backend *backend, const TensorSet *inputs, bool everything,
               TensorSet *results, Error *error);

// Adds only the inputs to `results`, in the dtypes that the model declares, and of a .pt2 also the
// weights that `inputs` has.
bool model_take_inputs(Model *model, const Backend *backend, const TensorSet *inputs,
                       TensorSet *results, Error *error);

// Gives `value` the tensor of its name, converted to its dtype. One with a default may lack that.
bool frame_bind_given(Frame *frame, const Value *value, const TensorSet *inputs, Error *error);
