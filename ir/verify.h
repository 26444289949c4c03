// The IR's invariants, which every reader and pass must leave true.
#pragma once

#include "ir/graph.h"

// Each value is defined once, before its uses and in their sight, with a name that is unique in its
// graph and a label that is unique in the model. A weight has the type of its content.
// Whether operators accept their operands is not checked here: a wrong graph must still load.
bool model_verify(const Model *model, Error *error);
