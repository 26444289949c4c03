// A model's inputs: giving sizes to those that are open, taking them from a file, or making them
// up.
#pragma once

#include "ir/graph.h"
#include "ir/tensorio/tensor_set.h"
#include "runtime/kernels/backend.h"

enum { DEFAULT_OPEN_SIZE = 2 };
#define MAX_GENERATED_ELEMENTS (INT64_C(1) << 31)
#define STATE_PREFIX ":state." // and a buffer's path: the key of its value as a step began

typedef struct NamedShape {
    const char *name; // of an input
    Shape shape;
} NamedShape;

typedef struct NamedSize {
    const char *name; // of a symbol
    Dim size;
} NamedSize;

typedef struct Sizes {
    VEC(NamedShape) shapes;
    VEC(NamedSize) dims;
} Sizes;

// Sets the inputs' shapes, and the symbols wherever they stand. Fails on a name that the model
// does not have, and on a size that it fixes otherwise.
bool model_apply_sizes(Model *model, const Sizes *sizes, Error *error);

// Fails on an input or an output that no file of tensors can hold, such as strings or a sequence.
bool interface_is_supported(const Model *model, Error *error);

// Whether `data` can be this input. It may be stored in another dtype.
bool input_accepts(const Model *model, const Value *input, const Data *data, Error *error);

void warn_of_chosen_shape(const Warnings *warnings, const Model *model, const Value *input,
                          const Shape *chosen);

// The size of the smallest table that the value's elements index, or 0.
Dim index_bound(Model *model, const Backend *backend, const Value *input);

// Floats are standard normal. Integers are below `bound`; if that is 0, they are an 8-bit image or
// else a padding mask.
Data *data_random(Arena *arena, DType dtype, const Shape *shape, uint64_t stream, Dim bound);

// Adds a seeded random tensor to `set` for each input without a default. An integer input stays
// inside whatever it indexes.
bool inputs_generate(Model *model, const Backend *backend, uint64_t seed, TensorSet *set,
                     const Warnings *warnings, Error *error);
