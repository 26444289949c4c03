// The tensor that a binding gives.
//
// A binding only moves elements, or adds them. So its result has the dtype of what it reads, and
// only a sum has an error of its own, which is returned with it. Slices, permutations and most
// reshapes are views of the tensors that are read, and copy nothing.
#pragma once

#include "ir/binding.h"
#include "ir/tensorio/name_map.h"
#include "ir/tensorio/tensor_set.h"

// Attention repeats a head for each of its group, and no layout needs more copies than that.
enum { MOST_COPIES = 64 };

// `read` gives the tensor of a key, or NULL with an error. `note_share`, if set, is told how much
// of each tensor goes into the result.
typedef struct KeyReader {
    const Data *(*read)(void *context, const char *key, Error *error);
    void (*note_share)(void *context, const Data *tensor, double share);
    void *context;
    int64_t most_elements; // of any result
} KeyReader;

typedef struct BoundTensor {
    const Data *data;
    const Data *variance; // of each element, from the roundings of a sum's terms; or NULL
} BoundTensor;

// The result lives in `arena`, and may point into the tensors that it reads.
bool binding_evaluate(Arena *arena, const Binding *binding, KeyReader reader, BoundTensor *result,
                      Error *error);
// A copy, in which each key has its tensor of `capture`.
const Binding *binding_with_tensors(Arena *arena, const Binding *binding, const TensorSet *capture);
