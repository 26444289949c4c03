// What the parts of the ONNX reader share, with each other and with the writer.
#pragma once

#include "ir/graph.h"

#include "onnx.pb-c.h"

typedef enum AttributeType {
    ATTRIBUTE_FLOAT = 1,
    ATTRIBUTE_INT,
    ATTRIBUTE_STRING,
    ATTRIBUTE_TENSOR,
    ATTRIBUTE_GRAPH,
    ATTRIBUTE_FLOATS,
    ATTRIBUTE_INTS,
    ATTRIBUTE_STRINGS,
    ATTRIBUTE_TENSORS,
    ATTRIBUTE_GRAPHS,
    ATTRIBUTE_SPARSE_TENSOR,
    ATTRIBUTE_SPARSE_TENSORS,
    ATTRIBUTE_TYPE,
    ATTRIBUTE_TYPES
} AttributeType;

// From this version on, an initializer that is also an input is only that input's default.
enum { IR_VERSION_WITH_DEFAULTS = 4 };

typedef struct OperatorName {
    const char *domain, *type, *overload; // as a file has them, and empty if left out
    const char *op;                       // as a Node has it
} OperatorName;

// How the file spelled what the IR spells its own way.
typedef struct OnnxOrigin {
    Bytes message;
    int64_t ir_version;
    Map operators; // an OperatorName by Node.op
    Map sizes;     // a dim_param by what dim_print gives
} OnnxOrigin;

typedef struct OnnxReader {
    Model *model;
    Bytes file;
    Arena scratch; // the parsed message and the lookup tables; gone when reading ends
    Text spelling; // room for an operator's name
    Map external_files;
    Map sizes;           // a Dim by dim_param
    int64_t dense_bytes; // that sparse tensors have been filled out to
    OnnxOrigin *origin;  // NULL unless a whole model is being read
    Error *error;
} OnnxReader;

// The fields of a TensorProto whose elements are plain bytes in the file.
enum { FLOAT_DATA = 4, RAW_DATA = 9, DOUBLE_DATA = 10 };

enum { LOCATION_EXTERNAL = 1 };

typedef struct Run {
    uint64_t field, offset, size;
} Run;

enum { WIRE_VARINT = 0, WIRE_FIXED64 = 1, WIRE_BYTES = 2, WIRE_FIXED32 = 5 };

typedef struct Field {
    uint64_t number;
    unsigned wire_type;
    Bytes whole;
    Bytes payload;
} Field;

// wire.c: takes the next field off a message. False at its end, and at a malformed one.
bool wire_take_field(Bytes *rest, Field *field);
// The payload of the first field with that number. It starts at NULL if there is none.
Bytes wire_find(Bytes message, uint64_t number);
// The message in `file` that has this `place`.
Bytes onnx_message_at(Bytes file, uint64_t place);
// Parses a message into `arena`, leaving tensors' elements in `file`.
void *onnx_unpack(Arena *arena, const ProtobufCMessageDescriptor *type, Bytes file, Error *error);

// What a list of keys and values has for `key`, or NULL.
const char *onnx_entry(Onnx__StringStringEntryProto *const *entries, size_t count, const char *key);

// tensor.c: NULL on an error.
Data *onnx_read_tensor(OnnxReader *r, const Onnx__TensorProto *tensor);
Data *onnx_read_sparse_tensor(OnnxReader *r, const Onnx__SparseTensorProto *sparse);
Type onnx_read_type(OnnxReader *r, const Onnx__TypeProto *type);

// The metadata in which the writer puts a node's module and source line. They outrank any other.
#define SCOPE_KEY "irlens.module"
#define CLASS_KEY "irlens.class"
#define LINE_KEY "irlens.line"
// In the metadata of a function that is a reference.
#define REFERENCE_KEY "irlens.reference"
enum { FUNCTION_METADATA = 14 };

// scope.c: finds the node's module and source line in whatever its exporter left.
void onnx_read_provenance(OnnxReader *r, const Onnx__NodeProto *proto, Node *node);

// folding.c: marks a weight that the writer noted as folded, and gives it its noise.
void onnx_read_folding(Model *model, Value *weight);

// names.c: as the model's file spelled it, if it did.
OperatorName onnx_split_operator(Arena *arena, const Model *model, const char *op);

// order.c: sorts the nodes so that each follows those that it uses, moving as few as it can.
bool onnx_sort_nodes(OnnxReader *r, Graph *graph);

// protobuf-c gives NULL for a string that is absent.
static inline const char *or_empty(const char *string)
{
    return string ? string : "";
}
