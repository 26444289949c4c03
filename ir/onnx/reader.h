// What the parts of the ONNX reader share.
#pragma once

#include "ir/graph.h"

#include "onnx.pb-c.h"

typedef struct OnnxReader {
    Model *model;
    Bytes file;
    Arena scratch; // the parsed message and the lookup tables; gone when reading ends
    Map external_files;
    int64_t ir_version;
    Error *error;
} OnnxReader;

// The fields of a TensorProto whose elements are plain bytes in the file.
enum { FLOAT_DATA = 4, RAW_DATA = 9, DOUBLE_DATA = 10 };

typedef struct Run {
    uint64_t field, offset, size;
} Run;

// wire.c: parses a message into `arena`, leaving tensors' elements in `file`.
void *onnx_unpack(Arena *arena, const ProtobufCMessageDescriptor *type, Bytes file, Error *error);

// tensor.c: NULL on an error.
Data *onnx_read_tensor(OnnxReader *r, const Onnx__TensorProto *tensor);
Data *onnx_read_sparse_tensor(OnnxReader *r, const Onnx__SparseTensorProto *sparse);
Type onnx_read_type(OnnxReader *r, const Onnx__TypeProto *type);

// scope.c: finds the node's module and source line in whatever its exporter left.
void onnx_read_provenance(OnnxReader *r, const Onnx__NodeProto *proto, Node *node);

// order.c: sorts the nodes so that each follows those that it uses, moving as few as it can.
bool onnx_sort_nodes(OnnxReader *r, Graph *graph);

// protobuf-c gives NULL for a string that is absent.
static inline const char *or_empty(const char *string)
{
    return string ? string : "";
}
