// The flags that say how to read tensors and which to show, and the reading.
#pragma once

#include "ir/tensorio/tensor_steps.h"

// For the row of a command that reads tensors.
#define TENSOR_FLAG_NAMES "--dtype --shape --runner --step"

typedef struct TensorFlags {
    VEC(const char *) dtypes, runners, values; // as they were given
    Map dtype_by_name;
    bool has_step;
    int64_t step;
} TensorFlags;

struct Invocation;

// An empty series, which is freed with the invocation, as those below are.
TensorSteps *own_steps(struct Invocation *call);
// Reads a file or a folder as the flags say, and as values of the invocation's model if it has one.
// NULL if that fails, or if -o names one of its files. There is at least one step.
TensorSteps *load_steps(struct Invocation *call, const char *path);
// For a command that reads one tensor at a time, and dequantises each for itself.
TensorSteps *load_steps_in_blocks(struct Invocation *call, const char *path);
// Likewise, the file that --inputs names, for `model`.
TensorSteps *load_inputs(struct Invocation *call, const Model *model);
