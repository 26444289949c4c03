// The reports of `compare`.
#pragma once

#include "judge/compare/compare.h"

typedef struct CompareStyle {
    const CompareOptions *options;
    bool color;
    bool summary_only;
    bool every_pair; // in full, however long that is
    bool draws;      // a page shows heatmaps
} CompareStyle;

void report_compare_text(Text *out, const Comparison *comparison, const CompareStyle *style);
void report_compare_markdown(Text *out, const Comparison *comparison, const CompareStyle *style);
void report_compare_json(Text *out, const Comparison *comparison);

// compare_pair.c: the lines that tell all about one pair, and the pieces that start them.
void put_pair_in_full(Text *out, const Comparison *comparison, const TensorPair *pair, bool color);
void put_pair_types(Text *out, const TensorPair *pair);
void put_pair_figures(Text *out, const TensorPair *pair);
// The least that would pass, if that is worth saying.
void put_pair_tolerance(Text *out, const TensorPair *pair);
void put_bin_range(Text *out, const Bin *bin);
void put_outcome(Text *out, PairOutcome outcome, bool color);
void put_step_name(Text *out, const Comparison *comparison, const char *name, size_t step);
const char *pair_outcome_name(PairOutcome outcome);
