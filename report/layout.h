// What the reports of `check` and `compare` both say of a port's layout.
#pragma once

#include "ir/base/json.h"
#include "judge/bind/fold.h"

#define LAYOUT_START "layout  "
#define LAYOUT_INDENT "        "

// The bindings of one key are neighbours in `all`. It adds a line for each arrangement, the first
// after `start`, and returns what the next line is to start with.
const char *put_arrangements(Text *out, const char *start, KeyTargets all);
void add_arrangements(cJSON *parent, KeyTargets all);
// A map, from its second line on. It ends with the comments in `open`, which it frees.
void put_folded_map(Text *out, FoldedRules rules, const char *heading, Text *open);
