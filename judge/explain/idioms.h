// The idioms of a graph as the search for a cause sees them. A spelled-out norm, rotary embedding,
// attention or activation can be run as the one lowering that it stands for, so that every
// hypothesis about that lowering applies to it.
#pragma once

#include "passes/idioms/idioms.h"
#include "runtime/interpreter/frame.h"

typedef struct IdiomIndex IdiomIndex;

const IdiomIndex *idiom_index(Arena *arena, const Model *model);
// The one whose nodes compute the value, or NULL. `index` may be NULL.
const Idiom *idiom_with(const IdiomIndex *index, const Value *value);
// "RMS norm", "rotary embedding", "router" and so on; or NULL if it is in none.
const char *idiom_phrase(const IdiomIndex *index, const Value *value);
// Whether it is the result of an operator that is a whole idiom, whose name then says as much.
bool idiom_is_one_node(const IdiomIndex *index, const Value *value);
// The spelled-out one that ends at the value and can be run as a lowering, or NULL.
const Idiom *idiom_ending_at(const IdiomIndex *index, const Value *value);
// A bit for each that it then runs.
unsigned idiom_lowerings(const Idiom *idiom);
// Computes and holds its result, from its operands in the frame.
Outcome idiom_execute(Frame *frame, const Idiom *idiom, Error *error);
// The values that this reads. They live in `arena`.
Values idiom_sources(Arena *arena, const Idiom *idiom);
