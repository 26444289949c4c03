// Whether two graphs compute the same, as part of a larger report.
#pragma once

#include "judge/equiv/equiv.h"
#include "report/document.h"

typedef struct EquivalenceReport {
    const Equivalence *found;
    const Model *a, *b;
} EquivalenceReport;

// "equivalent (12 rewritten regions)", "not equivalent at %x (...)" or "incomplete (...)", marked.
void equivalence_put_verdict(Text *out, const Equivalence *found);
// The same, without marks.
const char *equivalence_verdict(Arena *arena, const Equivalence *found);
// Marked lines: the verdict, after `title` if that is not NULL. Then, unless `quiet`, the first
// region that is not equivalent in full, the others in brief, and what was not checked.
void put_equivalence(Text *out, const char *title, const EquivalenceReport *report, bool quiet);
// Gives the entry all that is known of the region, with a hunk of its two sides.
void entry_add_region(Document *document, Entry *entry, const EquivalenceReport *report,
                      const Region *region);

// Adds the key "caching" to the object of the key "numeric", if B has new caches.
void add_caching(cJSON *numeric, Caching caching);
// Adds the key "numeric", and returns its object. `a` and `b` are NULL if no values differ.
cJSON *equivalence_add_outcome(cJSON *parent, bool equivalent, const char *a, const char *b);
// Adds the key "weights" to that object, if any were made up.
void add_made_up(cJSON *numeric, MadeUpCounts counts);
void equivalence_add_json(cJSON *parent, const Equivalence *found, bool with_regions);
