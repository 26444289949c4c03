// What the steps of joining share. copy.c copies each rank's nodes into the joined model, still
// apart; schedule.c interleaves them, and finds the collectives that meet; and lower.c replaces
// those.
#pragma once

#include "ir/schema/schema.h"
#include "ir/walk.h"
#include "judge/ranks/ranks.h"

typedef struct RankProgram {
    const cJSON *groups;
    Graph graph; // its values are the joined model's
    size_t next; // the first node that is not yet in the joined graph
} RankProgram;

typedef struct Joiner {
    Model *model;
    VEC(RankProgram) ranks;
    Map functions;     // the name of each in the joined model, by a digest of its own name and body
    Map names, labels; // those that are taken
    Map replacements;  // the value that stands for a collective's result, by that result's id
    Obstacle obstacle;
    bool infers_groups;     // some were not recorded
    bool takes_parts;       // of an input of the graph before
    size_t assumed_weights; // whose parts were given recipes
} Joiner;

// One collective on each rank of its group, in the group's order.
typedef struct Meeting {
    VEC(size_t) ranks;
    Nodes nodes;
} Meeting;

// copy.c
// Adds the rank, with every collective that it can bring there in its main graph.
void joiner_add_rank(Joiner *j, RankGraph rank);
// Its name and label are these, or these with a number.
Value *joiner_new_value(Joiner *j, const char *name, const char *label);
void joiner_replace(Joiner *j, const Value *value, Value *replacement);
// The value itself, if it has not been replaced.
Value *joiner_current(Joiner *j, Value *value);

// parts.c: gives recipes to the joined graph's shards that have none.
void joiner_assume_parts(Joiner *j, const Model *before);

// schedule.c: moves every rank's nodes into the joined graph, whether or not there is an obstacle.
void joiner_interleave(Joiner *j);

// lower.c
// The collective's operator, whether or not it writes in place.
const char *collective_name(const Node *node);
// Adds the nodes that compute the meeting's results, and replaces those. Or it sets the obstacle.
void meeting_lower(Joiner *j, const Meeting *meeting);
// These add a node to the joined graph, which is placed and named as `like` is.
Value *joiner_concatenate(Joiner *j, const Value *like, Values parts, int64_t axis);
Value *joiner_slice(Joiner *j, const Value *like, Value *whole, int64_t axis, Dim start, Dim end);
