// A structural diff, in each format.
#pragma once

#include "ir/base/json.h"
#include "report/diff_words.h"
#include "report/equivalence.h"

typedef struct DiffStyle {
    bool color;
    bool summary_only;
    int64_t max_tokens;  // 0 for no limit. What `out` holds already counts against it.
    const char *command; // shows what a limit leaves out
} DiffStyle;

// diff_whole.c. `numeric` is NULL if only the structure was compared.
void report_whole_diff(Text *out, const GraphDiff *diff, const EquivalenceReport *numeric,
                       const DiffStyle *style, bool is_markdown);
void report_whole_diff_json(Text *out, const GraphDiff *diff, const EquivalenceReport *numeric,
                            const DiffStyle *style);

void report_diff_text(Text *out, const GraphDiff *diff, const DiffStyle *style);
void report_diff_markdown(Text *out, const GraphDiff *diff, const DiffStyle *style);
// The document, which lasts as long as `arena`. Without a limit, it lists every change.
cJSON *report_diff_json(Arena *arena, const GraphDiff *diff, const DiffStyle *style);

// For those three: diff_text.c
// "3 changes: 1 node added, ...". It quotes nothing from the models.
void put_diff_headline(Text *out, const GraphDiff *diff);
// All that follows the headline. No line starts with text from the models.
void put_diff_body(Text *out, const GraphDiff *diff, const DiffStyle *style);

// Line `i` of one side, where its values go before its nodes. No newline follows.
void put_change_line(Text *out, const GraphDiff *diff, const Change *change, bool is_old, size_t i);

// diff_budget.c
// Which changes to show within `budget`, given what each costs. One that costs 0 is not a choice.
bool *choose_changes(Arena *arena, const GraphDiff *diff, const int64_t *costs, int64_t budget);
