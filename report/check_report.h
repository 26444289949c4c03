// The reports of `check`.
#pragma once

#include "report/document.h"

typedef struct ReportStyle {
    const Model *model;
    size_t shown;              // the step that a terminal shows in full
    const char *extract_flags; // what follows the operands of `extract`; NULL to suggest none
} ReportStyle;

// One for each step.
typedef VEC(CheckReport) CheckReports;

void document_of_check(Document *document, const CheckReports *reports, const ReportStyle *style);
void json_of_check(Document *document, const CheckReports *reports);

// The entries of one step. The source of each that was judged is its Judgement.
typedef struct StepEntries {
    const CheckReport *report;
    Group judged;
    Groups omitted;
} StepEntries;

// check_blocks.c
void check_add_blocks(Document *document, const CheckReports *reports, const Model *model,
                      const StepEntries *shown);

// evidence.c
// What shows that a value is wrong, as an indented line.
void put_evidence(Text *out, const Judgement *j);
// Someone hunting a NaN wants to know where it starts, even if no kernel is at fault. Returns
// whether the capture holds one.
bool put_asked_for_nan(Text *out, const CheckReport *report);
// A line on where the values were recomputed, and what the capture allowed.
void put_device(Text *out, const CheckReport *report);

// matching.c: how the capture met the graph.
// These add lines, or nothing if there is nothing to say.
// How many keys were matched in each way, unless all were by name or the layout says it.
void put_matching(Text *out, const CheckReport *report);
// What the capture calls a finding's value, and the modules that were fused into its span.
void put_key(Text *out, const CheckReport *report, const Judgement *j);
// The nodes that no captured value depends on, and their modules, after `start`.
void put_uncovered(Text *out, const char *start, const CheckReport *report);

void add_key(cJSON *entry, const CheckReport *report, const Judgement *j);
void add_matching(cJSON *parent, const CheckReport *report);

// requests.c. These add nothing unless the report is of a packed request.
// A line on how the steps were packed.
void put_packing(Text *out, const CheckReport *report);
// An indented line on the tokens, steps and rows of a finding.
void put_wrong_tokens(Text *out, const CheckReport *report, const Judgement *j);
void add_packing(cJSON *parent, const CheckReport *report);
void add_wrong_tokens(cJSON *entry, const CheckReport *report, const Judgement *j);
// What each report of a series is of: "step" or "request".
const char *series_noun(const CheckReport *report);

// layout.c
// Whether irlens found keys in other layouts than the graph's.
bool is_laid_out_otherwise(const Matching *matching);
// Lines on how a port lays out its tensors, and on the engine's own; or nothing.
void put_layout(Text *out, const CheckReport *report);
void add_layout(cJSON *parent, const CheckReport *report);
// The text of a map that pairs what these steps did.
void put_map(Text *out, const Model *model, const CheckReports *reports);

// drift.c: where error accumulates. Nothing unless it was measured.
void put_drift(Text *out, const CheckReport *report);

// check_steps.c
// ": 10 ok, 2 wrong", of that many steps together.
void put_verdict_counts(Text *out, const CheckReport *steps, size_t count);
// A line on how many inputs were held against the step before, if any were.
void put_carried_count(Text *out, const CheckReports *reports);
// A line on all the steps, with those that have findings or gaps.
void put_series_summary(Text *out, const CheckReports *reports);
size_t verdict_count(const CheckReport *steps, size_t count, Verdict verdict);
bool report_has_findings(const CheckReport *report);
bool report_has_gaps(const CheckReport *report);
