// Reports of lint.
#pragma once

#include "passes/lint/lint.h"

typedef struct LintStyle {
    bool color;
    bool summary_only;
} LintStyle;

void report_lint_text(Text *out, const LintReport *report, LintStyle style);
void report_lint_json(Text *out, const LintReport *report);
