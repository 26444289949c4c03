// Choosing partners for the vertices of two outlines, all but the weights.
//
// This is a search for a short account of the difference, and it goes by digests. Nothing rests on
// its being right: every pair is compared afterwards, and a poor choice only makes more changes.
#pragma once

#include "ir/diff/outline.h"

// No step looks at more of a vertex's edges than this, so that wide nodes cost no more than others.
enum { MOST_EDGES = 16 };

// The edges of two vertices, in one direction, whose far ends are or are not partners.
typedef struct Tally {
    int agreeing, conflicting;
    int open; // no partner is known for a far end, or the other vertex has no such edge
} Tally;

Tally tally_edges(const Vertex *a, const Vertex *b, Direction way);
// Whether enough speaks for the pair to take it, given both tallies.
bool pair_is_plausible(const Vertex *a, const Vertex *b, Tally up, Tally down);

// Sets the partners. Returns whether most have the same name, so that names are worth heeding.
bool match_outlines(Arena *arena, const Outline *a, const Outline *b);

// align.c
// Calls `pair` for the vertices that lie in the long stretches that the two have in common.
void pair_by_alignment(const Outline *a, const Outline *b,
                       void (*pair)(void *context, Vertex *, Vertex *), void *context);

// repair.c
// How much the pairs have in common, in all. `*is_whole` says whether every edge agrees.
int64_t merit_of_pairs(const Outline *a, bool *is_whole);
// Exchanges partners where that makes more agree. Returns whether it did.
bool improve_pairs(const Outline *a, bool names_hold);
// Parts the pairs that read better as a piece of the rewrite beside them.
void part_doubtful_pairs(const Outline *a);
