// The arithmetic that a diff's second graph does in a narrower dtype than its first.
//
// A dropped cast is one small change, and what it does to the nodes after it is none at all. So
// this compares the dtypes that partners compute in, and those of the two sides of each rewrite.
// A dtype is narrower if it has less precision or less range, so f16 and bf16 each are than the
// other.
#pragma once

#include "ir/diff/diff.h"

// In the order in which a report lists them: those that are most easily harmed come first.
typedef enum Arithmetic {
    ARITHMETIC_NORM,
    ARITHMETIC_NORM_PART, // its statistic is as wide as it was, but not all that is done with it
    ARITHMETIC_SOFTMAX,
    ARITHMETIC_REDUCTION,
    ARITHMETIC_ROTARY,
    ARITHMETIC_ACTIVATION,
    ARITHMETIC_PRODUCT,
    ARITHMETIC_OTHER,
    ARITHMETIC_COUNT
} Arithmetic;

// All that went from one dtype to another.
typedef struct Demotion {
    DType from, to;
    size_t counts[ARITHMETIC_COUNT];
    const Node *first; // of B: the earliest of the first kind that has any
} Demotion;

typedef VEC(Demotion) Demotions;

// Of a diff that is cut to a part, only those in the modules that have its changes.
Demotions find_demotions(Arena *arena, const GraphDiff *diff);
