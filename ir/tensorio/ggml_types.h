// ggml's types of element. Most store a block of small codes with the scales that they share.
#pragma once

#include "ir/data.h"

typedef struct BlockLayout BlockLayout;

typedef struct GgmlType {
    const char *name;
    int count, size;           // the elements of a block, and its bytes
    DType dtype;               // of a plain type
    const BlockLayout *layout; // of a block type that we can decode
} GgmlType;

// How a tensor of a block type is stored. A step is the gap between an element's value and the next
// that its scale allows, so it says how far quantising may have moved the element.
typedef struct StoredBlocks {
    const GgmlType *type;
    Bytes blocks;
    // Known once it is decoded. Blocks whose scales are not finite do not count.
    double widest_step, norm_of_steps;
} StoredBlocks;

// NULL if the code is of no type that we know.
const GgmlType *ggml_type_of(uint64_t code);
// The tensor with its elements, as f32 in `arena`, if they are still in blocks that we can decode.
// Any other comes back as it is.
Data *data_dequantised(Arena *arena, Data *data);
