// Judging a capture as the flags say, for `check` and `extract`.
#pragma once

#include "cli/cli.h"
#include "report/report.h"

// Zero all but `call` to make one. The owner calls checking_free.
typedef struct Checking {
    Invocation *call;
    TensorSteps capture, inputs;
    CheckReports reports;
} Checking;

// For the invocation's model, and with --inputs added.
bool checking_load(Checking *job, const char *capture);
// Makes a report for each step.
bool checking_judge(Checking *job);
void checking_free(Checking *job);
