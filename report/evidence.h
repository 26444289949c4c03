// What shows that a value is wrong, in words.
#pragma once

#include "ir/base/json.h"
#include "judge/check/check.h"

// One indented line.
void put_evidence(Text *out, const Judgement *j);
// Someone hunting a NaN wants to know where it starts, even if no kernel is at fault. Returns
// whether the capture holds one.
bool put_asked_for_nan(Text *out, const CheckReport *report);
// A line on where the values were recomputed, and what the capture allowed.
void put_device(Text *out, const CheckReport *report);
void add_cause(cJSON *entry, const Cause *cause);
