// What a result comes to: the program's exit code, and the library's status.
#pragma once

#include "report/check_report.h"
#include "report/diff_report.h"

typedef enum ExitCode { EXIT_CLEAN, EXIT_FINDINGS, EXIT_ERROR, EXIT_INCOMPLETE } ExitCode;

ExitCode worse_exit_code(ExitCode a, ExitCode b);
ExitCode exit_code_of_check(const CheckReport *report, bool allow_partial);
ExitCode exit_code_of_diff(const GraphDiff *diff, bool allow_partial);
ExitCode exit_code_of_equivalence(const Equivalence *found, bool allow_partial);

// The first of those with the worst exit code.
size_t worst_step(const CheckReports *reports, bool allow_partial);
// Why a step was not judged at all, or NULL if each was.
const char *first_mismatch(Arena *arena, const CheckReports *reports);
