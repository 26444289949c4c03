// A node's module and source line, from what PyTorch's tracers recorded, less their own part in it.
#pragma once

#include "ir/graph.h"

// "file.py:66" for the innermost frame of a Python stack trace that is the model's own code, or
// failing that one of PyTorch's layers. NULL if it has only the tracer's frames.
const char *source_line_from_trace(Model *model, const char *trace);
// The module at a path as a tracer spells it, such as L['self']._modules['layers'][0], which is
// layers.0. `class_path` is its class, with or without the package.
const Scope *scope_from_trace(Model *model, const char *path, const char *class_path);
// layers.0.bias for Dynamo's input l_self_modules_layers_modules_0_parameters_bias_. Any name that
// is not such a one for a parameter or a buffer is returned as it is.
const char *weight_path_from_trace(Arena *arena, const char *name);
