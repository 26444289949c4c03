// The reports of `compare`.
#pragma once

#include "judge/compare/compare.h"
#include "report/document.h"

void document_of_comparison(Document *document, const Comparison *comparison,
                            const CompareOptions *options);
void json_of_compare(Document *document, const Comparison *comparison);

// compare_pair.c: the lines that tell all about one pair.
// Gives the entry its subject, details and advice.
void describe_pair(Document *document, Entry *entry, const TensorPair *pair);
// Of the errors, if the pair failed.
void put_pair_histogram(Text *out, Arena *arena, const TensorPair *pair);
const char *bin_range(Arena *arena, const Bin *bin);
const char *pair_outcome_name(PairOutcome outcome);
