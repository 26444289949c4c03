// A set of named tensors, whatever file format it came in.
#pragma once

#include "ir/data.h"

typedef struct NamedTensor {
    const char *name;
    Data *data;
} NamedTensor;

typedef VEC(NamedTensor) NamedTensors;

// Zero-initialise one to make it. It owns its names and the files that its tensors view.
typedef struct TensorSet {
    Arena arena;
    const char *path;
    NamedTensors tensors; // as they were added, or as they lie in their files
    bool in_execution_order;
    Map metadata; // the strings that its files say of themselves, by key
    VEC(const char *) files;
    Map by_name;
} TensorSet;

// Reads a file, or each tensor file of a folder. The caller frees `set` whatever the result.
bool tensor_set_load(TensorSet *set, const char *path, Error *error);
// Whether the file's extension names a format that tensor_set_save writes.
bool tensor_set_can_save(const char *path);
bool tensor_set_save(const TensorSet *set, const char *path, Error *error);
void tensor_set_free(TensorSet *set);
// Whether `path` is one of the files that it was loaded from.
bool tensor_set_reads(const TensorSet *set, const char *path);

// Whether `bytes` is in one of the formats.
bool tensor_file_recognise(Bytes bytes);

// Borrows `data`. False if the name is taken.
bool tensor_set_add(TensorSet *set, const char *name, Data *data);
Data *tensor_set_find(const TensorSet *set, const char *name);

// One row of the table of formats. `read` adds the tensors of a mapped file to the set. `write` is
// NULL if a file cannot hold several.
typedef struct TensorFormat {
    const char *extension;
    bool (*recognise)(Bytes bytes);
    bool (*read)(TensorSet *set, const char *path, Bytes bytes, Error *error);
    bool (*write)(const TensorSet *set, const char *path, Error *error);
} TensorFormat;

extern const TensorFormat SAFETENSORS_FORMAT, TENSOR_PROTO_FORMAT;
