// The table of operators. A new one is a row and a short function, its adapter, and a row in
// ir/schema/ that names its parameters and gives their defaults.
//
// An adapter reads a node's arguments and states its formula. common/ has those that serve ONNX and
// ATen alike, and onnx/, microsoft/ and aten/ have the rest. Each file ends in a table of its own.
#pragma once

#include "ir/schema/schema.h"
#include "runtime/tensor/tensor.h"

typedef struct Call Call;

typedef struct Operator {
    // Its names, with spaces between, each of which follows the table's prefix. An ATen operator
    // that writes in place is found under the name without the underscore.
    const char *names;
    Tensor *(*lower)(Eval *e, Call *c); // returns the first result
    int variant;                        // for an adapter that serves several rows
    // Each kernel chooses the content, and even the shape, of some results for itself, such as a
    // random seed or a workspace. This gives a bit for each, from the call's literals. May be NULL.
    unsigned (*unspecified)(const Call *c);
    size_t specified; // or, if this is not 0, they are all the results after so many
    union {           // for an adapter whose rows differ only in their formula
        Tensor *(*unary)(Eval *e, Tensor *x);
        Tensor *(*binary)(Eval *e, Tensor *a, Tensor *b);
        Tensor *(*with_number)(Eval *e, Tensor *x, double number);
        Tensor *(*over_axes)(Eval *e, Tensor *x, Axes axes);
    };
} Operator;

#define RESULT_AT(index) (1U << (index))
#define RESULTS_FROM(index) (~0U << (index))

// Each table ends with a row that has no names.
#define OPERATOR_TABLES(X)                           \
    X("", COMMON_COLLECTIVES)                        \
    X("", COMMON_FUNCTIONS)                          \
    X("", COMMON_LAYOUT)                             \
    X("", COMMON_PRODUCTS)                           \
    X("", COMMON_RANDOM)                             \
    X("onnx.", ONNX_ATTENTION)                       \
    X("onnx.", ONNX_CASTS)                           \
    X("onnx.", ONNX_CONTROL)                         \
    X("onnx.", ONNX_CREATION)                        \
    X("onnx.", ONNX_ELEMENTWISE)                     \
    X("onnx.", ONNX_INDEXING)                        \
    X("onnx.", ONNX_LAYERS)                          \
    X("onnx.", ONNX_LAYOUT)                          \
    X("onnx.", ONNX_LOSSES)                          \
    X("onnx.", ONNX_NORMS)                           \
    X("onnx.", ONNX_ORDERING)                        \
    X("onnx.", ONNX_QUANTISED)                       \
    X("onnx.", ONNX_RECURRENT)                       \
    X("onnx.", ONNX_REDUCTIONS)                      \
    X("onnx.", ONNX_SAMPLING)                        \
    X("onnx.", ONNX_SEQUENCES)                       \
    X("onnx.", ONNX_SIGNAL)                          \
    X("onnx.", ONNX_SPATIAL)                         \
    X("com.microsoft.", MICROSOFT_ATTENTION)         \
    X("com.microsoft.", MICROSOFT_FUSED)             \
    X("com.microsoft.", MICROSOFT_QUANTISED)         \
    X("ai.onnxruntime._fusion.", ONNXSCRIPT_FUSIONS) \
    X("aten.", ATEN_ACTIVATIONS)                     \
    X("aten.", ATEN_ALGEBRA)                         \
    X("aten.", ATEN_ATTENTION)                       \
    X("aten.", ATEN_COMPLEX)                         \
    X("aten.", ATEN_CREATION)                        \
    X("aten.", ATEN_ELEMENTWISE)                     \
    X("aten.", ATEN_FUSED_CELLS)                     \
    X("aten.", ATEN_INDEXING)                        \
    X("aten.", ATEN_LAYOUT)                          \
    X("aten.", ATEN_LOSSES)                          \
    X("aten.", ATEN_NORMS)                           \
    X("aten.", ATEN_ORDERING)                        \
    X("aten.", ATEN_COPIES)                          \
    X("aten.", ATEN_RECURRENT)                       \
    X("aten.", ATEN_REDUCTIONS)                      \
    X("aten.", ATEN_SAMPLING)                        \
    X("aten.", ATEN_SCALED_PRODUCTS)                 \
    X("aten.", ATEN_SIGNAL)                          \
    X("aten.", ATEN_SPATIAL)                         \
    X("torch_attn.", TORCH_ATTENTION)                \
    X("", FX_NUMBERS)                                \
    X("higher_order.", FX_REGIONS)                   \
    X("irlens.", FX_WRITES)

#define X(prefix, table) extern const Operator table[];
OPERATOR_TABLES(X)
#undef X

// From each full name to its Operator.
void operators_index(Arena *arena, Map *index);
// NULL for an operator that irlens does not know.
const Operator *operators_find(const Map *index, const char *op);
// Whether the value is a result that its operator leaves unspecified.
bool operators_is_unspecified(const Map *index, const Value *value);
