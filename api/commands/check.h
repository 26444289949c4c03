// Judging a capture as the flags say, for `check` and `extract`.
#pragma once

#include "api/invocation.h"
#include "judge/requests/requests.h"
#include "report/check_report.h"

typedef struct Checking {
    Invocation *call;
    TensorSteps *capture;
    const PackedCapture *packing; // if its sets are requests, and not steps
    CheckReports reports;
} Checking;

// It is freed with the invocation.
Checking *checking_new(Invocation *call);
// For the invocation's model, with packed requests unpacked, or else with --inputs added.
bool checking_load(Checking *job, const char *capture);
// Makes a report for each step.
bool checking_judge(Checking *job);
