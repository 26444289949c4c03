// Whether two graphs compute the same, as part of a larger report.
#pragma once

#include "ir/base/json.h"
#include "runtime/equiv/equiv.h"

typedef struct EquivalenceReport {
    const Equivalence *found;
    const Model *a, *b;
    bool color;
} EquivalenceReport;

// "equivalent (12 regions)", "not equivalent at %x" or "incomplete: 1 of 12 regions unchecked".
void equivalence_put_verdict(Text *out, const EquivalenceReport *report);
// The first region that is not equivalent in full, the others in brief, and what was not checked.
void equivalence_put_details(Text *out, const EquivalenceReport *report);
// Under the key "numeric".
void equivalence_add_json(cJSON *parent, const Equivalence *found);
