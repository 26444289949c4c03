// What the comparison knows of ranks, where B is a joined model or one rank's graph alone.
#pragma once

#include "judge/equiv/pairing.h"

// The values that have this one's label on each rank, itself included, in the ranks' order. None if
// it is of no one rank.
Values value_on_each_rank(const Side *side, Arena *arena, const Value *value);
// How the sharding went wrong, if that is why B's value is not the whole graph's. B's exact frame
// holds `pair.b`.
Cause sharding_cause(Pairing *p, Pair pair);
// Leaves unchecked the findings that follow a collective which only the other ranks could compute.
void regions_doubt_after_collective(Pairing *p);
