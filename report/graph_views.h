// The forms of `dump` that are not IR text. docs/reference/ir-text.md describes them.
#pragma once

#include "ir/graph.h"

// Modules are shown `depth` levels down. At 0 there are only the totals.
void report_graph_summary(Text *out, const Model *model, int depth);
void report_graph_json(Text *out, const Model *model);
void report_graph_dot(Text *out, const Model *model);
