// The text that TensorRT-LLM's AutoDeploy dumps after each transform. read.c has its form.
//
// It leaves out keyword arguments and weights, so such a model can be shown and diffed, not run.
#pragma once

#include "ir/graph.h"

// An opset marks a model that was read from such a dump, since IR text keeps those.
#define AUTODEPLOY_OPSET "autodeploy"
// What a diff of such models must own up to.
#define AUTODEPLOY_CAVEAT "AutoDeploy's dumps show no keyword arguments or weights' values"

static inline bool model_is_from_autodeploy(const Model *model)
{
    return model->dialect == DIALECT_FX && model_opset(model, AUTODEPLOY_OPSET);
}

bool autodeploy_recognise(Bytes bytes);
// Fills an empty model. The first GraphModule is its graph, and the others are its functions.
bool autodeploy_read(Model *model, Bytes bytes, Error *error);

// Any model in that style. Each region and function is a GraphModule of its own.
void autodeploy_print(Text *out, const Model *model);
