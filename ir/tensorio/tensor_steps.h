// The tensors of a file or a folder: a set for each step or iteration. Most have one.
#pragma once

#include "ir/tensorio/tensor_set.h"

// What a file may leave unsaid. A zeroed one says nothing.
typedef struct TensorHints {
    DType dtype;
} TensorHints;

// Zero-initialise one to make it. It owns the sets, and the files that they view.
typedef struct TensorSteps {
    Arena arena;
    const char *path;
    VEC(TensorSet *) sets;
} TensorSteps;

// The caller frees `steps` whatever the result.
bool tensor_steps_load(TensorSteps *steps, const char *path, const TensorHints *hints,
                       Error *error);
void tensor_steps_free(TensorSteps *steps);
