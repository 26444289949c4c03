// The flags that say how to read tensors, and the reading.
#pragma once

#include "ir/tensorio/tensor_steps.h"

// For the row of a command that reads tensors.
#define TENSOR_FLAG_NAMES "--dtype --shape --runner --step"

typedef struct TensorFlags {
    TensorHints hints;
    bool has_step;
    int64_t step;
} TensorFlags;

struct Invocation;

// Reads a file or a folder as the flags say, and fails if -o names one of its files. There is at
// least one step. The caller frees `steps` whatever the result.
bool load_steps(struct Invocation *call, const char *path, TensorSteps *steps);
