// Reports, one file for each format.
#pragma once

#include "runtime/check/check.h"

typedef struct ReportStyle {
    const Model *model;
    bool color;
    bool summary_only;
    int64_t max_tokens;  // 0 for a screenful
    const char *command; // one that makes the same report, for a shell
} ReportStyle;

void report_check_text(Text *out, const CheckReport *report, const ReportStyle *style);
void report_check_json(Text *out, const CheckReport *report, const ReportStyle *style);
