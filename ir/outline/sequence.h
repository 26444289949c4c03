// A graph's nodes as a sequence of digests, to find the stretches that are alike and to line them
// up. Digests only guide: what a view says is the same has been compared as text.
#pragma once

#include "ir/graph.h"

// The nodes from `start` up to, but not including, `end`.
typedef struct Stretch {
    size_t start, end;
} Stretch;

// Each digest takes in more than the one before.
typedef struct Likeness {
    uint64_t op;
    uint64_t kind;   // the result types too
    uint64_t detail; // the attributes too, and the module without its numbers
} Likeness;

typedef struct Sequence {
    const Graph *graph;
    Likeness *nodes;
} Sequence;

#define NO_PARTNER SIZE_MAX

static inline size_t stretch_length(Stretch stretch)
{
    return stretch.end - stretch.start;
}

static inline bool stretch_has(Stretch stretch, size_t place)
{
    return place >= stretch.start && place < stretch.end;
}

static inline uint64_t digest_add(uint64_t digest, uint64_t item)
{
    return digest * UINT64_C(0x9E3779B97F4A7C15) + item;
}

Sequence sequence_of(Arena *arena, const Model *model);
// For each node of `stretch`, the place of its partner in `other`, or NO_PARTNER. Partners have one
// operator, and are in the same order on both sides.
size_t *sequence_align(Arena *arena, const Sequence *sequence, Stretch stretch, Stretch other);
// Whether most nodes of each have a partner of the same kind.
bool sequence_alike(const Sequence *sequence, Stretch a, Stretch b);
