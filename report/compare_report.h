// The reports of `compare`.
#pragma once

#include "judge/compare/compare.h"
#include "report/document.h"

void document_of_comparison(Document *document, const Comparison *comparison,
                            const CompareOptions *options);
void json_of_compare(Document *document, const Comparison *comparison);

// compare_pair.c: the lines that tell all about one pair.
void put_pair_types(Text *out, const TensorPair *pair);
void put_pair_figures(Text *out, const TensorPair *pair);
// The least that would pass, if that is worth saying.
void put_pair_tolerance(Text *out, const TensorPair *pair);
// Of the errors, if the pair failed.
void put_pair_histogram(Text *out, const TensorPair *pair);
void put_bin_range(Text *out, const Bin *bin);
const char *pair_outcome_name(PairOutcome outcome);
