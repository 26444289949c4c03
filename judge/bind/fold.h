// A matching as the rules of a map, folded over layers and ranks.
#pragma once

#include "judge/bind/match.h"

typedef struct FoldedRule {
    const char *from, *to; // as a map spells them
    const Key *first;      // of the keys that it gives
} FoldedRule;

typedef VEC(FoldedRule) FoldedRules;
typedef VEC(const Matching *) Matchings;

// A key, and what it is of the original's.
typedef struct KeyTarget {
    const Key *key;
    const char *target; // as a map spells it
} KeyTarget;

typedef VEC(KeyTarget) KeyTargets;

// Rules that give just these, and match no other of the names that are the keys of `tensors`.
FoldedRules fold_targets(Arena *arena, KeyTargets targets, const Map *tensors);
// Rules that pair just what the steps' matchings do, in the capture's order. A key that several
// steps have is taken as the first has it. `is_left_out` names keys that are to have no rule.
FoldedRules fold_matchings(Arena *arena, const Model *model, Matchings steps,
                           const Map *is_left_out);
// With `rank#/` in place of the operands of a concat or a sum that take all of those `keys` has.
const Binding *binding_folded_over_ranks(Arena *arena, const Binding *binding, const Map *keys);
