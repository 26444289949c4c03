// Which of PyTorch's operators return a view of an operand, and which write into one.
#pragma once

#include "ir/fx/reader.h"

// Keeps what the file says of a custom operator's call, for the functions below.
void fx_note_call(FxReader *r, const Node *node, const cJSON *json);

// The operand that a node's result is a view of, or that it is written into; or NULL.
Value *fx_viewed_operand(FxReader *r, const Value *result);
Value *fx_written_operand(FxReader *r, const Node *node);
// The operands that it writes to without returning them, or may. Each becomes one more result.
Values fx_side_effects(FxReader *r, const Node *node);
// Whether those are all of its operands, only because the file does not say.
bool fx_writes_are_in_doubt(FxReader *r, const Node *node);

// Whether its results are views, whatever the strides.
bool fx_always_views(const Node *node);

// The tensor, or the list of them, that the node would make views of. NULL if it has no argument.
Arg *fx_tensor_argument(const Node *node);
// The operand that `result` would be a view of. Of a list, each result has its own item.
Arg *fx_source_of(const Node *node, const Value *result);
