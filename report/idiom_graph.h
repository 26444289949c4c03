// A model for printing, in which each idiom is one node with its constants as attributes.
#pragma once

#include "passes/idioms/idioms.h"

// It borrows from `model`, which may be a part of the one that the idioms were found in. Small
// constants stand where they are used, and assertions and plain copies are gone. The values are the
// model's own, so their producers are not these nodes.
Model model_by_idioms(Arena *arena, const Model *model, const Idioms *idioms);
bool node_is_idiom(const Node *node);
