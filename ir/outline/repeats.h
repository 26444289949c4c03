// Finds the blocks that a graph repeats: numbered modules, or else a run of nodes that recurs.
#pragma once

#include "ir/outline/sequence.h"

// Two or more blocks that are alike, each starting where the one before ends.
typedef struct Repeat {
    const size_t *cuts; // block b is from cuts[b] to cuts[b + 1]
    size_t count;
    size_t typical;   // a block of the commonest sort
    const char *stem; // "model.layers." if the blocks are modules, and otherwise NULL
    int64_t first;    // the number of the first block
} Repeat;

typedef VEC(Repeat) Repeats;

static inline Stretch repeat_block(const Repeat *repeat, size_t block)
{
    return (Stretch){repeat->cuts[block], repeat->cuts[block + 1]};
}

static inline Stretch repeat_stretch(const Repeat *repeat)
{
    return (Stretch){repeat->cuts[0], repeat->cuts[repeat->count]};
}

// The block that holds the node at `place`, which is in the repeat.
size_t repeat_block_at(const Repeat *repeat, size_t place);
// "model.layers.17.", or NULL if the blocks are no modules.
const char *repeat_prefix(Arena *arena, const Repeat *repeat, size_t block);

// The outermost repeats of `stretch`, in order. Modules are sought below the path `prefix`.
Repeats find_repeats(Arena *arena, const Sequence *sequence, Stretch stretch, const char *prefix);
// Adds those that the kinds of the nodes alone show, in order.
void find_periods(Arena *arena, const Sequence *sequence, Stretch stretch, Repeats *found);

// A dotted path, cut at the first part that is a number.
typedef struct Numbered {
    size_t stem_length; // of what is before the number, with its dot
    int64_t number;
    const char *rest; // what is after the number and its dot; NULL if no part is a number
} Numbered;

// Looks no earlier than `from`, where a part starts.
Numbered path_numbered(const char *path, size_t from);
