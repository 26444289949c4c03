// Disjoint sets of the numbers below a count.
#pragma once

#include "ir/base/arena.h"

typedef struct Sets {
    size_t *parents;
} Sets;

// Each number starts in a set of its own.
static inline Sets sets_new(Arena *arena, size_t count)
{
    Sets sets = {NEW_ARRAY(arena, size_t, count)};
    for (size_t i = 0; i < count; i++)
        sets.parents[i] = i;
    return sets;
}

// The one member that stands for the set.
static inline size_t sets_root(Sets sets, size_t member)
{
    while (sets.parents[member] != member)
        member = sets.parents[member] = sets.parents[sets.parents[member]];
    return member;
}

static inline void sets_unite(Sets sets, size_t a, size_t b)
{
    size_t root = sets_root(sets, b);
    sets.parents[sets_root(sets, a)] = root;
}
