// Which of a model's functions a node calls, and on what.
//
// A function is named as the operator that calls it. In ONNX an operator has one, for all calls. A
// traced body holds only for the literals and the types that it was traced with, so an FX operator
// has one for each way in which it is called. A call that fits none has no meaning.
#pragma once

#include "ir/graph.h"

// In a traced body, it passes an input on if the sizes are such as the trace holds for.
#define ONLY_IF_OP "irlens.only_if"

// Fills an empty map, in which an operator's name is a key if it has any function.
void functions_index(Arena *arena, Map *index, const Model *model);
// NULL if there is none for this call.
const LocalFunction *function_called(const Map *index, const Node *call);
// The arguments that the body's inputs stand for, in order. Those left out at the end are missing.
Args call_operands(Arena *arena, const LocalFunction *function, const Node *call);
// Those that `graph` calls, directly or not, in the model's order.
LocalFunctions functions_reached(Arena *arena, const Model *model, const Graph *graph);
// Whether the model has a function for the same calls as this one, which is another model's.
bool model_has_function_like(const Model *model, const LocalFunction *function);
// It shares all else with `model`.
Model model_without_references(Arena *arena, const Model *model);
