// What other programs call each dtype.
#pragma once

#include "ir/dtype.h"

typedef enum Spelling {
    SPELLING_TORCH,         // torch.float32
    SPELLING_TORCH_STORAGE, // torch.FloatStorage
    SPELLING_SAFETENSORS,   // F32
    SPELLING_NUMPY,         // f4
    SPELLING_COUNT
} Spelling;

// NULL if they have no such dtype.
const char *dtype_spelt(DType dtype, Spelling spelling);
// DTYPE_UNKNOWN for a name that is none.
DType dtype_spelt_as(const char *name, Spelling spelling);
