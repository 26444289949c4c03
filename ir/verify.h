// The IR's invariants, which every reader and pass must leave true.
#pragma once

#include "ir/graph.h"

// Each value is defined once, before its uses and in their sight, with a name that is unique in its
// graph and a label that is unique in the model. A weight has the type of its content.
// Whether operators accept their operands is not checked here: a wrong graph must still load.
bool model_verify(const Model *model, Error *error);

typedef struct Flaw {
    const Node *node;   // where it is, or NULL for a graph's own inputs, weights and outputs
    const Value *value; // NULL if it is the node's as a whole
    const char *text;
} Flaw;

// Reports every breach, where model_verify stops at the first. A flaw lasts only for the call.
void model_each_flaw(const Model *model, void (*report)(void *context, const Flaw *),
                     void *context);
