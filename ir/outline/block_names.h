// The names of values in a repeat, which are the same in every block that is wired the same:
// [i].mlp.add is in the block itself, and [i-1].mlp.add is in the one before.
//
// Within a block no two values get one name. So two lines that read the same mean the same.
#pragma once

#include "ir/outline/repeats.h"

// Where a value lives among the main graph's nodes.
typedef struct Home {
    Span users;   // empty if it has none; a graph output is used one past the last node
    size_t maker; // the node that gives it or has it in a region, or NO_PARTNER
    size_t inner; // in a region, its number among that node's, from 1
    bool is_weight;
} Home;

typedef struct Homes {
    const Sequence *sequence;
    Home *of;        // by value id
    Values *weights; // by node: those that it is the first to use
} Homes;

Homes homes_of(Arena *arena, const Model *model, const Sequence *sequence);
// Whether the value is made in `span`, or is a weight that nothing else uses.
bool home_is_in(const Home *home, Span span);
// The weights that are at home in `span`.
Values weights_in(Arena *arena, const Homes *homes, Span span);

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
    Values entries;    // what the first block draws on in place of a block before it
    Map entry_names;   // their local names, by label
} BlockNames;

// Fills in what follows `block`.
void block_names_assign(BlockNames *names);
// With NULL for `names`, the value's label.
void block_names_put(Text *out, const BlockNames *names, const Value *value);
