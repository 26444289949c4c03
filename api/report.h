#pragma once

#include "api/call.h"

// It has both forms from the start, and so needs neither the models nor the capture.
struct irlens_report {
    Text text, json;
};

// Fills in `report`, unless that is NULL.
typedef ExitCode (*Judging)(Call *call, const void *arguments, irlens_report *report);

irlens_status call_for_report(irlens_context *context, Judging judge, const void *arguments,
                              irlens_report **report);
