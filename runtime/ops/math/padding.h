// Growing or cropping an axis at its two ends.
#pragma once

#include "runtime/tensor/tensor.h"

typedef enum PadMode {
    PAD_CONSTANT,
    PAD_REFLECT, // about the end elements, which are not repeated
    PAD_EDGE,
    PAD_WRAP
} PadMode;

typedef struct Padding {
    PadMode mode;
    Tensor *value;    // for PAD_CONSTANT: one element, or NULL for zero
    bool crops_first; // so that what a negative amount removes is not copied to the other end
} Padding;

// A negative amount crops.
Tensor *math_pad_axis(Eval *e, Tensor *x, int64_t axis, Dim before, Dim after, Padding padding);
