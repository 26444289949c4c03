// The text that `dump` prints for the flags that it was given.
#pragma once

#include "passes/idioms/idioms.h"

typedef struct DumpStyle {
    bool fold, summary, operand_types;
    int64_t max_tokens;  // 0 for no limit
    const char *command; // the start of one that dumps the same model, for a shell
    const char *cuts;    // the flags that cut it to this part, each after a space
    const size_t *steps; // by node, how far it is from what was asked for; NULL if nothing was
    Idioms idioms;       // of the whole model, if they may be shown in place of their nodes
    bool by_idioms;      // even if the nodes would fit
} DumpStyle;

void report_dump_text(Text *out, const Model *model, const DumpStyle *style);
