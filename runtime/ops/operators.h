// The table of operators. A new one is a row and a short function, in one file of onnx/ or aten/,
// and a row in ir/schema/ that names its parameters.
#pragma once

#include "ir/schema/schema.h"
#include "runtime/tensor/tensor.h"

typedef struct Call Call;

typedef struct Operator {
    // Its names within the table's namespace, with spaces between. An ATen operator that writes
    // in place is found under the name without the underscore.
    const char *names;
    Tensor *(*lower)(Eval *e, Call *c); // returns the first result
    int variant;                        // for a function that serves several rows
    // A bit for each result whose content, and even whose shape, each kernel chooses for itself,
    // such as a random seed or a workspace. It may read only the call's literals. May be NULL.
    unsigned (*unspecified)(const Call *c);
} Operator;

#define RESULT_AT(index) (1U << (index))
#define RESULTS_FROM(index) (~0U << (index))

// Each table ends with a row that has no names.
#define OPERATOR_TABLES(X)                    \
    X("onnx", ONNX_ACTIVATIONS)               \
    X("onnx", ONNX_ALGEBRA)                   \
    X("onnx", ONNX_ATTENTION)                 \
    X("onnx", ONNX_CASTS)                     \
    X("onnx", ONNX_CONTROL)                   \
    X("onnx", ONNX_CREATION)                  \
    X("onnx", ONNX_ELEMENTWISE)               \
    X("onnx", ONNX_INDEXING)                  \
    X("onnx", ONNX_LAYERS)                    \
    X("onnx", ONNX_LAYOUT)                    \
    X("onnx", ONNX_LOSSES)                    \
    X("onnx", ONNX_NORMS)                     \
    X("onnx", ONNX_ORDERING)                  \
    X("onnx", ONNX_QUANTISED)                 \
    X("onnx", ONNX_RANDOM)                    \
    X("onnx", ONNX_RECURRENT)                 \
    X("onnx", ONNX_REDUCTIONS)                \
    X("onnx", ONNX_REGIONS)                   \
    X("onnx", ONNX_SAMPLING)                  \
    X("onnx", ONNX_SEQUENCES)                 \
    X("onnx", ONNX_SIGNAL)                    \
    X("onnx", ONNX_SPATIAL)                   \
    X("com.microsoft", MICROSOFT_ATTENTION)   \
    X("com.microsoft", MICROSOFT_FUSED)       \
    X("com.microsoft", MICROSOFT_QUANTISED)   \
    X("aten", ATEN_ACTIVATIONS)               \
    X("aten", ATEN_ALGEBRA)                   \
    X("aten", ATEN_ATTENTION)                 \
    X("aten", ATEN_COMPLEX)                   \
    X("aten", ATEN_CREATION)                  \
    X("aten", ATEN_ELEMENTWISE)               \
    X("aten", ATEN_FUSED_CELLS)               \
    X("aten", ATEN_INDEXING)                  \
    X("aten", ATEN_LAYERS)                    \
    X("aten", ATEN_LAYOUT)                    \
    X("aten", ATEN_LOSSES)                    \
    X("aten", ATEN_NORMS)                     \
    X("aten", ATEN_ORDERING)                  \
    X("aten", ATEN_COPIES)                    \
    X("aten", ATEN_RANDOM)                    \
    X("aten", ATEN_RECURRENT)                 \
    X("aten", ATEN_REDUCTIONS)                \
    X("aten", ATEN_SAMPLING)                  \
    X("aten", ATEN_SCALED_PRODUCTS)           \
    X("aten", ATEN_SIGNAL)                    \
    X("aten", ATEN_SIZES)                     \
    X("aten", ATEN_SPATIAL)                   \
    X("transformers", TRANSFORMERS_OPERATORS) \
    X("torch_attn", TORCH_ATTENTION)          \
    X("torch", TORCH_NUMBERS)                 \
    X("math", PYTHON_MATH)                    \
    X("operator", PYTHON_OPERATORS)           \
    X("higher_order", FX_REGIONS)             \
    X("irlens", FX_WRITES)

#define X(space, table) extern const Operator table[];
OPERATOR_TABLES(X)
#undef X

void operators_each(Arena *arena, void (*visit)(void *context, const char *name, const Operator *),
                    void *context);
void operators_index(Arena *arena, Map *index);
// NULL for an operator that irlens does not know.
const Operator *operators_find(const Map *index, const char *op);
// Whether the value is a result that its operator leaves unspecified.
bool operators_is_unspecified(const Map *index, const Value *value);
