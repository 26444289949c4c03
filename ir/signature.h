// What a model asks of its callers and promises them, beyond the types of its inputs and outputs.
//
// Only PyTorch's exported programs state any of it. What one model states and another leaves open
// is no difference between them.
#pragma once

#include "ir/graph.h"

// The range of a symbolic size, such as seq or 2*seq+1, or NULL if the model states none.
const SizeRange *model_size_range(const Model *model, Dim size);
// Likewise for an input that is one integer.
const SizeRange *model_input_range(const Model *model, const Value *input);
// The ranges that bear on the model's inputs as they are now: a size that was fixed has none.
SizeRanges model_ranges_in_use(Arena *arena, const Model *model);
// "2..4096", "2.." or "..4096".
void range_print(Text *out, const SizeRange *range);

// The names of clauses.
#define CLAUSE_TAKES "takes"       // (*, {a: *, b: 3}, mask: *), where * is an input
#define CLAUSE_RETURNS "returns"   // likewise
#define CLAUSE_REQUIRES "requires" // conditions on the sizes of the arguments #0, #1 and so on
#define CLAUSE_WRITES "writes"     // the buffer or input that each of the last outputs is for

// Whether it says no more than the graph does: a list of tensors, say.
bool clause_is_plain(const Clause *clause);
// The text of the clause with that name, or NULL.
const char *model_clause(const Model *model, const char *name);
