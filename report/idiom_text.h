// The folded text of a model by its idioms, with as much around them as a limit allows.
#pragma once

#include "report/dump_text.h"

// Its least text may not fit. It gives none in place of a few norms out of a graph with no layers.
void report_idiom_text(Text *out, const Model *model, const DumpStyle *style);
