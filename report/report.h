// Reports, one file for each format.
#pragma once

#include "judge/check/check.h"

typedef struct ReportStyle {
    const Model *model;
    bool color;
    bool summary_only;
    int64_t max_tokens;        // 0 for a screenful
    const char *command;       // one that makes the same report, for a shell
    const char *extract_flags; // what follows the operands of `extract`; NULL to suggest none
} ReportStyle;

// One for each step.
typedef VEC(CheckReport) CheckReports;

void report_check_text(Text *out, const CheckReport *report, const ReportStyle *style);
// The report of the step `shown`, and then, if there are several, a line on them all.
void report_check_steps_text(Text *out, const CheckReports *reports, size_t shown,
                             const ReportStyle *style);
void report_check_json(Text *out, const CheckReports *reports);

// next_step.c: the command that extracts a finding. False, with nothing added, if there is none.
bool put_extract_command(Text *out, const Judgement *j, const ReportStyle *style);

// drift.c: where error accumulates. Nothing unless it was measured.
void put_drift(Text *out, const CheckReport *report);

// Of all the steps.
size_t reports_count(const CheckReports *reports, Verdict verdict);
bool report_has_findings(const CheckReport *report);
bool report_has_gaps(const CheckReport *report);
