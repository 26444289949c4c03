// The names of values in a repeat, which are the same in every block that is wired the same:
// [i].mlp.add is in the block itself, and [i-1].mlp.add is in the one before.
//
// Within a block no two values get one name. So two lines that read the same mean the same.
#pragma once

#include "ir/outline/homes.h"
#include "ir/outline/repeats.h"

typedef struct BlockNames {
    Arena *arena;
    const Homes *homes;
    const Repeat *repeat;
    const struct BlockNames *outer; // those of the repeat whose typical block this one is in
    char letter;
    const char **local; // by value id, borrowed and filled in: what follows "[i]."
    size_t block;       // the one that [i] stands for

    size_t **partners; // by block, as sequence_align gives them against the typical one
    Map typical;       // the typical block's values, by local name
    Map counters;      // by what is before a counter, the last weight that was named so
    Values entries;    // what the first block draws on in place of a block before it
    Map entry_names;   // their local names, by label
} BlockNames;

// Fills in what follows `block`.
void block_names_assign(BlockNames *names);
// With NULL for `names`, the value's label.
void block_names_put(Text *out, const BlockNames *names, const Value *value);
// The label without the module's `prefix`, or NULL if it does not start so.
const char *label_below(const Value *value, const char *prefix);
