// A set of named tensors, whatever file format it came in.
#pragma once

#include "ir/base/omission.h"
#include "ir/data.h"

typedef struct NamedTensor {
    const char *name;
    Data *data;
} NamedTensor;

typedef VEC(NamedTensor) NamedTensors;

// Zero-initialise one to make it. It owns its names.
typedef struct TensorSet {
    Arena arena;
    const char *path;
    int64_t step;         // its number in a series, which may lack some
    NamedTensors tensors; // as they were added, or as their files order them
    bool in_execution_order;
    bool holds_weights; // its format is one for a model's weights
    Map metadata;       // the strings that its files say of themselves, by key
    Map by_name;
    Omissions omissions; // what it should hold, and does not
} TensorSet;

void tensor_set_free(TensorSet *set);
// Borrows `data`. False if the name is taken.
bool tensor_set_add(TensorSet *set, const char *name, Data *data);
Data *tensor_set_find(const TensorSet *set, const char *name);

// Reads a file or a folder of one step, which the set then owns. The caller frees `set` whatever
// the result.
bool tensor_set_load(TensorSet *set, const char *path, Error *error);
// In the format that the file's extension names.
bool tensor_set_save(const TensorSet *set, const char *path, Error *error);
// Whether `bytes` is in one of the formats.
bool tensor_file_recognise(Bytes bytes);
