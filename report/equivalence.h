// Whether two graphs compute the same, as part of a larger report.
#pragma once

#include "ir/base/json.h"
#include "judge/equiv/equiv.h"

typedef struct EquivalenceReport {
    const Equivalence *found;
    const Model *a, *b;
} EquivalenceReport;

typedef struct EquivalenceStyle {
    bool is_markdown, color, summary_only;
} EquivalenceStyle;

// The verdict and the details, after `title` if that is not NULL.
void equivalence_put(Text *out, const char *title, const EquivalenceReport *report,
                     EquivalenceStyle style);
// "equivalent (12 rewritten regions)", "not equivalent at %x (...)" or "incomplete (...)".
void equivalence_put_verdict(Text *out, const Equivalence *found, bool colored);
// The first region that is not equivalent in full, the others in brief, and what was not checked.
// Each line is indented.
void equivalence_put_details(Text *out, const EquivalenceReport *report, bool colored);

// Adds the key "numeric", and returns its object. `a` and `b` are NULL if no values differ.
cJSON *equivalence_add_outcome(cJSON *parent, bool equivalent, const char *a, const char *b);
void equivalence_add_json(cJSON *parent, const Equivalence *found, bool with_regions);
// Its `at` is a value of A.
Cause region_cause(Arena *arena, const Region *region);
