// Sequences of logits, compared step by step. All that is kept lives in `arena`.
#pragma once

#include "ir/tensorio/golden_logits.h"
#include "judge/compare/compare.h"
#include "judge/compare/logits.h"

typedef struct LogitsStep {
    const char *sequence;
    int64_t step;
    int64_t vocabularies[2]; // of a and of b
    LogitsScore score;
} LogitsStep;

// What was not compared.
typedef struct LogitsGap {
    const char *name, *reason;
    bool is_omission; // the name is a file's, and not a prompt that may be cut short
} LogitsGap;

// Give it an arena and a rule to make it.
typedef struct LogitsComparison {
    Arena *arena;
    LogitsRule rule;
    int threads;
    VEC(LogitsStep) steps;
    VEC(LogitsGap) gaps;
    Map lengths; // of each sequence so far
} LogitsComparison;

// Each pair is [..., steps, vocabulary], with a sequence for each leading index. Where the files
// have several steps, those go on with the same sequences, and a matrix is one step of a batch.
// It may put the pairs in another order.
void logits_add_pairs(LogitsComparison *found, Comparison *comparison);
void logits_add_golden(LogitsComparison *found, const GoldenLogits *a, const GoldenLogits *b);

int64_t logits_failures(const LogitsComparison *found);
bool tokens_differ(const LogitsStep *step);
// NULL if there is none.
const LogitsStep *logits_first_other_token(const LogitsComparison *found);
