// Choosing partners for the vertices of two outlines, all but the weights.
//
// This is a search for a short account of the difference, and it goes by digests. Nothing rests on
// its being right: every pair is compared afterwards, and a poor choice only makes more changes.
#pragma once

#include "ir/diff/outline.h"

// Nothing here looks at more of a vertex's edges than this, so that wide nodes cost no more than
// others.
enum { MOST_EDGES = 16 };

// The edges of two vertices, in one direction, whose far ends are or are not partners.
typedef struct Agreement {
    int agreeing, conflicting;
    int open; // no partner is known for a far end, or the other vertex has no such edge
} Agreement;

// likeness.c
Agreement edge_agreement(const Vertex *a, const Vertex *b, Direction way);
// Whether enough speaks for the pair to take it, given both agreements.
bool pair_is_plausible(const Vertex *a, const Vertex *b, Agreement up, Agreement down);
// An even number up to about 110, or -1 for a pair that is not plausible.
int likeness_of(const Vertex *a, const Vertex *b);

// match.c
// Sets the partners. Returns whether most have the same name, so that names are worth heeding.
bool match_outlines(Arena *arena, const Outline *a, const Outline *b);

// provenance.c
// Calls `pair` for the nodes that their sources say are the same one. Returns whether there are
// any.
bool pair_by_provenance(const Outline *a, const Outline *b,
                        void (*pair)(void *context, Vertex *, Vertex *), void *context);

// align.c
typedef enum Alignment { UNALIGNED, BY_CONTENT, BY_OPERATOR } Alignment;
// Calls `pair` for the vertices that lie in the long stretches that the two have in common.
void pair_by_alignment(const Outline *a, const Outline *b, Alignment by,
                       void (*pair)(void *context, Vertex *, Vertex *), void *context);

// repair.c
bool all_edges_agree(const Outline *a);
// Parts every pair, and returns the partners that A's vertices had, by index.
Vertex **take_partners(Arena *arena, const Outline *a);
// Goes back to the `earlier` partners in each stretch where the present ones are no better.
void keep_better_pairs(const Outline *a, Vertex **earlier);
// Exchanges partners where that makes more agree. Returns whether it did.
bool improve_pairs(const Outline *a, bool names_hold);
// Parts the pairs that read better as a piece of the rewrite beside them.
void part_doubtful_pairs(const Outline *a);
