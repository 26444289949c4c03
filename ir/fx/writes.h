// The writes that a file leaves in doubt.
//
// A .pt2 does not hold the schemas of its custom operators, so any of their operands may be
// written. The reader gives such an operator a result for each one that is read again, and joins
// the two:
//
//     %y, %cache.written = demo.attend(%k, %cache)
//     %cache.either = irlens.either(%cache, %cache.written)
//
// As it stands this means the written version, which is the safe reading for a pass. What gives a
// verdict must also try the other, and may conclude only what holds for both.
#pragma once

#include "ir/graph.h"

#define EITHER_OP "irlens.either"
// The flag of one whose result is an output only because the caller would see the write.
#define FOR_CALLER "for_caller"

// Zero-initialise one to make it.
typedef struct Assumption {
    Arena arena;
    Model *model;
    size_t output_count, write_count; // as they were
    VEC(struct Bypass) bypasses;
} Assumption;

// The first operator whose writes are in doubt, or NULL.
const Node *model_doubtful_writer(const Model *model);

// Each changes the model in place, until assumption_end. All of its nodes and values stay.
// This one takes away the outputs that are there only for the doubt.
void assume_caller_sees_no_write(Assumption *assumption, Model *model);
// This one does so too, and has every reader see the version from before.
void assume_nothing_is_written(Assumption *assumption, Model *model);
void assumption_end(Assumption *assumption);

// "the file does not say which operands demo.attend writes"
const char *doubt_text(Arena *arena, const Node *writer);
