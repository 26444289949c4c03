// Whether a pass kept the numbers, where the graph is spread over ranks before it, after it, or
// both. The ranks' graphs are joined into one ordinary model, in which each collective has become
// sums and copies, and that model is compared as any other is.
//
// A rank's values have "rank1." and the like before their names and labels. What all ranks share,
// which is an input or the result of a collective, has not.
#pragma once

#include "ir/base/json.h"
#include "judge/equiv/equiv.h"

typedef struct RankGraph {
    Model *model;
    const cJSON *groups; // the ranks in each group that it is in, by the group's name; may be NULL
} RankGraph;

// By rank. A whole graph is the only one.
typedef VEC(RankGraph) RankGraphs;

// Why the ranks could not be run together.
typedef struct Obstacle {
    const char *reason; // NULL if they could
    bool is_fault;      // of the graphs, which would hang or fail. Otherwise it is our own limit
    const Value *at;    // of the joined model
} Obstacle;

// The caller frees both models, before those that they were made of.
typedef struct JoinedPair {
    Model *a, *b;
    Obstacle in_a, in_b;
} JoinedPair;

// What one pass of a series hands on to the next. Zero-initialise it.
typedef struct RankMemory {
    Arena arena;
    Map own_inputs; // the names of those of which each rank has its own
} RankMemory;

// Each model has every output once for each rank, so that every rank's is compared. Two whole
// graphs are only copied.
JoinedPair ranks_join(RankGraphs before, RankGraphs after, RankMemory *memory);
// Whether there is one. If so, it is all that `result` has.
bool ranks_report_obstacle(const JoinedPair *pair, Equivalence *result);

bool model_has_collectives(const Model *model);
// What the joined model calls a rank's value.
const char *name_on_rank(Arena *arena, size_t rank, const char *name);
// The name itself, if it is of no one rank.
const char *name_without_rank(const char *name);
