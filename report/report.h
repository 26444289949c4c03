// The reports of `check`.
#pragma once

#include "judge/check/check.h"

typedef struct ReportStyle {
    const Model *model;
    size_t shown;              // the step that a terminal shows in full
    bool has_listing;          // of the whole graph, which only pages need
    const char *extract_flags; // what follows the operands of `extract`; NULL to suggest none
} ReportStyle;

// One for each step.
typedef VEC(CheckReport) CheckReports;

void report_check_json(Text *out, const CheckReports *reports);

// drift.c: where error accumulates. Nothing unless it was measured.
void put_drift(Text *out, const CheckReport *report);

// check_steps.c
// A line on how many inputs were held against the step before, if any were.
void put_carried_count(Text *out, const CheckReports *reports);
// A line on all the steps, with those that have findings or gaps.
void put_series_summary(Text *out, const CheckReports *reports);
// Of all the steps.
size_t reports_count(const CheckReports *reports, Verdict verdict);
bool report_has_findings(const CheckReport *report);
bool report_has_gaps(const CheckReport *report);
