// What a text report says of the inputs that a step takes over from the one before it.
#pragma once

#include "report/report.h"

void put_carried_finding(Text *out, const Judgement *j, bool colored);
// A line on how many were held against the step before, if any were.
void put_carried_count(Text *out, const CheckReports *reports);
