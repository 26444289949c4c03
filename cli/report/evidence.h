// What shows that a value is wrong, in words.
#pragma once

#include "ir/base/json.h"
#include "runtime/check/check.h"

// One indented line.
void put_evidence(Text *out, const Judgement *j);
// A line, if there is a cause.
void put_cause(Text *out, const Cause *cause);
void add_cause(cJSON *entry, const Cause *cause);
