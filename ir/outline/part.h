// Cutting a model's main graph to some of its nodes. A node with regions goes in whole or not at
// all.
#pragma once

#include "ir/graph.h"

#define FAR SIZE_MAX

// Sets `keep`, which is by node, for the nodes of the modules that `glob` matches and of those
// below them. It may match the end of a path: layers.3 finds model.layers.3.
bool select_scope(const Model *model, const char *glob, bool *keep, Error *error);
// Lowers `hops`, which is by node and starts as FAR, to the node's distance upstream or downstream
// from the value with this name or label.
bool measure_from_value(const Model *model, const char *value, size_t *hops, Error *error);

// A model for printing and writing, which borrows all that it has from `model`. What the nodes take
// from the rest are its inputs, and what the rest takes from them are its outputs.
Model model_part(Arena *arena, const Model *model, const bool *keep);
