// What the comparison knows of ranks, where B is a joined model or one rank's graph alone.
#pragma once

#include "judge/equiv/pairing.h"

// The values that have this one's label on each rank, itself included, in the ranks' order. None if
// it is of no one rank.
Values value_on_each_rank(const Side *side, Arena *arena, const Value *value);
// The first of the region's values, but for the ranks' parts and partial sums, which stand for none
// of the whole graph's though they may have the size of one, as a part of q has that of k.
Values without_partial_values(Pairing *p, Arena *arena, const Ancestry *region, size_t most);
// The whole graph's value that B's should equal, by its label or by that of what it sums; or NULL.
const Value *likely_whole(const Pairing *p, const Value *b);
// How the sharding went wrong, if that is why B's value is not the whole graph's. B's exact frame
// holds `pair.b`.
Cause sharding_cause(Pairing *p, Pair pair);
// Leaves unchecked the findings that follow a collective which only the other ranks could compute.
void regions_doubt_after_collective(Pairing *p);
