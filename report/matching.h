// What a check's report says of how the capture met the graph.
#pragma once

#include "ir/base/json.h"
#include "judge/check/check.h"

// These add whole lines, or nothing if there is nothing to say.
// How many keys were matched in each way, unless all were by name.
void put_matching(Text *out, const CheckReport *report);
// What the capture calls a finding's value, and the modules that were fused into its span.
void put_key(Text *out, const CheckReport *report, const Judgement *j);
void put_next(Text *out, const Judgement *j);
// The nodes that no captured value depends on, and their modules, after `start`.
void put_uncovered(Text *out, const char *start, const CheckReport *report);

void add_key(cJSON *entry, const CheckReport *report, const Judgement *j);
void add_matching(cJSON *parent, const CheckReport *report);
