// The ONNX reader.
#pragma once

#include "ir/graph.h"

// Whether `bytes` starts as a ModelProto does. Protobuf has no signature, so ask this last.
bool onnx_recognise(Bytes bytes);
// Fills an empty model from `file`, which is mapped for as long as the model lasts.
bool onnx_read(Model *model, Bytes file, Error *error);

typedef struct TensorFile {
    const char *name; // may be empty
    Data *data;
    bool is_ours; // onnx_write_tensor_file wrote it
} TensorFile;

bool onnx_recognise_tensor_file(Bytes bytes);
// The result lasts as long as `arena` and `bytes`.
bool onnx_read_tensor_file(Arena *arena, const char *path, Bytes bytes, TensorFile *file,
                           Error *error);
bool onnx_write_tensor_file(const char *path, const char *name, const Data *data, Error *error);
