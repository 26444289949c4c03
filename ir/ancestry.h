// Finding what a value of the main graph is computed from, as far back as the caller likes.
#pragma once

#include "ir/graph.h"

// It serves any number of searches, each in time that follows its result and not the graph.
typedef struct Tracer {
    size_t *places;   // by value id: of its node in the main graph, from 1; 0 for any other value
    unsigned *visits; // likewise: the last search that found it
    unsigned searches;
} Tracer;

// Both are in execution order.
typedef struct Ancestry {
    Nodes nodes;
    Values values; // the results that lead to the value, ending with it
} Ancestry;

typedef bool (*StopsAt)(void *context, const Value *value);

Tracer tracer_for(Arena *arena, const Model *model);
// Goes back from `value` through the results that `stops_at` does not accept.
Ancestry tracer_find(Tracer *tracer, Arena *arena, const Value *value, StopsAt stops_at,
                     void *context);

// Each use of a value by the node, as node_each_use visits them. One that is used twice is there
// twice.
Values node_operands(Arena *arena, const Node *node);
bool values_include(const Values *values, const Value *value);
