// What pairing by names and pairing by numbers share: the matches of one step.
#pragma once

#include "judge/compare/compare.h"

typedef struct TensorMatch {
    const NamedTensor *a, *b; // the first is the one that the binding reads first
    Basis basis;
    const Binding *binding; // NULL for `a` as it stands
    const Subscript *part;  // of `b`; NULL for all of it
    unsigned arrangements;
    const NameRule *rule; // of the map, or NULL
    bool keeps_shape;     // `a` is not reshaped to fit, as one that numbers have paired is
    size_t turn;          // where it goes among the pairs
} TensorMatch;

typedef struct TensorMatches {
    VEC(TensorMatch) all;
    Map originals; // by the name of a tensor of B: an earlier NamedTensor with the same elements
    Map doubted;   // the names that both sides have, but whose pairs the numbers have undone
    bool is_lost;  // both sides go on after the last pair that can be judged
} TensorMatches;

// search/search.c: adds to the matches that names have made.
void match_by_numbers(Arena *arena, const TensorSet *a, const TensorSet *b, bool may_reshape,
                      TensorMatches *matches);
