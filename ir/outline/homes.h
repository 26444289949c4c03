// Where each value is made and used among the main graph's nodes.
#pragma once

#include "ir/outline/sequence.h"

typedef struct Home {
    Stretch users; // empty if it has none; a graph output is used one past the last node
    size_t maker;  // the node that gives it or has it in a region, or NO_PARTNER
    size_t inner;  // in a region, its number among that node's, from 1
    bool is_weight;
} Home;

typedef struct Homes {
    const Sequence *sequence;
    Home *of;        // by value id
    Values *weights; // by node: those that it is the first to use
} Homes;

Homes homes_of(Arena *arena, const Model *model, const Sequence *sequence);
bool is_used_only_in(const Home *home, Stretch stretch);
// Whether the value is made in `stretch`, or is a weight that nothing else uses.
bool home_is_in(const Home *home, Stretch stretch);
// The weights that are at home in `stretch`.
Values weights_in(Arena *arena, const Homes *homes, Stretch stretch);
