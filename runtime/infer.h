// Shape inference: each node's lowering, run with no data.
#pragma once

#include "ir/graph.h"
#include "runtime/kernels/backend.h"

typedef struct Inference {
    bool corrects; // replaces a declared type that conflicts, where otherwise it is left
    // Called, if it is set, for each value whose type changes, with the type that it had.
    void (*on_change)(void *context, const Value *value, const Type *before);
    void *context;
    // Called, if it is set, for each node whose lowering fails.
    void (*on_failure)(void *context, const Node *node, const Error *failure);
} Inference;

// Fills in what the model's types leave open. A node that cannot be inferred keeps its own.
void model_infer_types(Model *model, const Backend *backend, Inference options);
