// Weights of a few bits each, packed into bytes and scaled by blocks.
#pragma once

#include "runtime/tensor/tensor.h"

// The least accuracy that a product may take its left operand at. In ONNX Runtime's order.
typedef enum Accuracy {
    ACCURACY_AS_GIVEN,
    ACCURACY_F32,
    ACCURACY_F16,
    ACCURACY_BF16,
    ACCURACY_I8
} Accuracy;

// Each tensor but `groups` is a matrix with a row for each column of the weight.
typedef struct PackedWeight {
    Tensor *bytes;
    Tensor *scales, *zeros; // with an entry for each block
    Tensor *groups;         // the block of each row; NULL if they are consecutive
    int64_t bits;
    Dim block_size;
} PackedWeight;

// The first `count` codes along the last axis, each byte giving its low bits first.
Tensor *math_unpack(Eval *e, Tensor *bytes, int64_t bits, Dim count);
Tensor *math_packed_matmul(Eval *e, Tensor *a, PackedWeight weight, Accuracy accuracy);
