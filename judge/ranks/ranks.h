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
    const char *setting; // "across 2 ranks", with what was assumed of them; NULL for whole graphs
    bool assumes_parts;  // of weights on the meta device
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
// Says in the result how the ranks were joined, and takes back the findings that may be due to
// that.
void ranks_qualify(const JoinedPair *pair, Equivalence *result);

// The axis along which they make up `whole`, by their types; or -1.
int axis_of_parts(Values parts, const Value *whole);
bool node_is_collective(const Node *node);
bool model_has_collectives(const Model *model);
// What the joined model calls a rank's value.
const char *name_on_rank(Arena *arena, size_t rank, const char *name);
// -1 if it is of no one rank.
int64_t value_rank(const Value *value);
// The only rank that B's nodes are of, though its value is of none; or -1.
int64_t region_rank(const Region *region);
// The name itself, if it is of no one rank.
const char *name_without_rank(const char *name);
