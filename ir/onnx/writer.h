// What the parts of the ONNX writer share.
#pragma once

#include "ir/onnx/encoder.h"

// The IR versions that brought what the writer may use.
enum {
    IR_VERSION_WITH_SPARSE = 6,
    IR_VERSION_WITH_FUNCTIONS = 8,
    IR_VERSION_WITH_OPTIONALS = 8,
    IR_VERSION_WITH_ATTRIBUTE_DEFAULTS = 9,
    IR_VERSION_WITH_METADATA = 10, // of nodes; and overloads, and types in functions
};

typedef struct ExternalTensor {
    size_t offset;
    const View *elements;
} ExternalTensor;

// The file of external data. Its first block is left for a signature.
typedef struct ExternalData {
    const char *location; // NULL while every tensor stays in the model
    VEC(ExternalTensor) tensors;
    size_t size;
} ExternalData;

enum { EXTERNAL_ALIGNMENT = 4096 };

typedef struct OnnxWriter {
    Model *model;
    Encoder out; // its arena holds the writer's tables too
    ExternalData external;
    int64_t ir_version;            // the least that suits what has been written
    bool lists_weights;            // as inputs, as the versions before defaults must
    const char **names;            // by value id
    Map domains;                   // those that the function being written uses
    const LocalFunction *function; // that function, or NULL
    Error *error;
} OnnxWriter;

static inline void need_ir_version(OnnxWriter *w, int64_t version)
{
    w->ir_version = MAX(w->ir_version, version);
}

// write.c: all of the ModelProto but its ir_version, which is known only afterwards.
void onnx_put_model(OnnxWriter *w);

// The names in sight of a graph that is being written.
typedef struct NamesInSight {
    Map values;
    Map nodes;
    const struct NamesInSight *outer;
} NamesInSight;

void onnx_put_graph(OnnxWriter *w, int number, const Graph *graph, const NamesInSight *outer);

// folding.c: among the fields of a weight's TensorProto.
void onnx_put_folding(OnnxWriter *w, const Value *weight);

// write_attribute.c
void onnx_put_attribute(OnnxWriter *w, int number, const char *op, const Arg *arg,
                        const NamesInSight *names);

// write_tensor.c. Without a `name`, a tensor keeps the one that it had.
void onnx_put_tensor_fields(OnnxWriter *w, const char *name, const Data *data);
// As a SparseTensorProto if it has sparse values, and otherwise as a TensorProto.
void onnx_put_tensor(OnnxWriter *w, int number, const char *name, const Data *data);
void onnx_put_value_info(OnnxWriter *w, int number, const char *name, const Value *value);
// The TypeProto for a spelling such as f32[2] or seq(f32[2]).
void onnx_put_spelled_type(OnnxWriter *w, int number, const char *spelling);
