// The reports of `compare`.
#pragma once

#include "judge/compare/compare.h"
#include "report/document.h"

void document_of_comparison(Document *document, const Comparison *comparison,
                            const CompareOptions *options);
void json_of_compare(Document *document, const Comparison *comparison);

// compare_layout.c: what the numbers have shown of A's layout. The first adds lines, or nothing.
void put_layout_of_comparison(Text *out, const Comparison *comparison);
void add_layout_of_comparison(cJSON *parent, const Comparison *comparison);
// The text of a map that makes the same pairs.
void put_map_of_comparison(Text *out, const Comparison *comparison);

// compare_pair.c: the lines that tell all about one pair.
// Gives the entry its subject, details and advice.
void describe_pair(Document *document, Entry *entry, const TensorPair *pair);
// Of the errors, if the pair failed.
void put_pair_histogram(Text *out, Arena *arena, const TensorPair *pair);
const char *bin_range(Arena *arena, const Bin *bin);
const char *pair_outcome_name(PairOutcome outcome);
