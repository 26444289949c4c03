// Reports of lint.
#pragma once

#include "passes/lint/lint.h"
#include "report/document.h"

void document_of_lint(Document *document, const LintReport *report);
void json_of_lint(Document *document, const LintReport *report);
