// The ONNX reader and writer.
#pragma once

#include "ir/graph.h"

// Whether `bytes` starts as a ModelProto does. Protobuf has no signature, so ask this last.
bool onnx_recognise(Bytes bytes);
// Fills an empty model from `file`, which is mapped for as long as the model lasts.
bool onnx_read(Model *model, Bytes file, Error *error);

// How much of an operator's name is its domain.
size_t onnx_domain_length(const Model *model, const char *op);

#define ONNX_SIZE_LIMIT ((size_t)INT32_MAX) // protobuf's

// Writes a model of the onnx dialect. If the file would have over `size_limit` bytes, the larger
// tensors go to PATH.data, which may replace only an earlier one of its kind that is not being
// read.
bool onnx_save(Model *model, const char *path, size_t size_limit, Error *error);

typedef struct TensorFile {
    const char *name; // may be empty
    Data *data;
    bool is_ours;     // onnx_write_tensor_file wrote it
    const char *note; // that it was given then, or NULL
} TensorFile;

bool onnx_recognise_tensor_file(Bytes bytes);
// The result lasts as long as `arena` and `bytes`.
bool onnx_read_tensor_file(Arena *arena, const char *path, Bytes bytes, TensorFile *file,
                           Error *error);
// `note` may be NULL.
bool onnx_write_tensor_file(const char *path, const char *name, const Data *data, const char *note,
                            Error *error);
