// A model as one flat graph without names, which is what the diff matches. Regions and functions
// hang in it by edges like any other, and a Constant node is a weight.
#pragma once

#include "ir/diff/digest.h"

typedef enum VertexKind {
    VERTEX_GRAPH, // its inputs and outputs read it, as do a region's nodes and its owner
    VERTEX_INPUT,
    VERTEX_WEIGHT,
    VERTEX_NODE,
    VERTEX_OUTPUT
} VertexKind;

typedef enum Direction { UPSTREAM, DOWNSTREAM } Direction;

// Surroundings are digested to each distance up to REACH, and then without limit.
enum { REACH = 4, WHOLE = REACH, SLOT_HOME = 0, SLOT_FIRST = 1, SLOT_SECOND = 2 };

typedef struct Vertex Vertex;

typedef struct Edge {
    uint64_t slot; // where it stands among the user's arguments, be it by place or by name
    Vertex *source, *user;
    Value *value; // NULL if it only ties a graph together
    size_t port;  // which of the source's results
    struct Edge *next_use;
} Edge;

// What lies in one direction: by operators alone, and with attributes and weights.
typedef struct Surroundings {
    uint32_t loose[REACH + 1], exact[REACH + 1];
} Surroundings;

struct Vertex {
    VertexKind kind;
    bool is_weighted; // it reads a weight that is large enough to tell it from its like
    bool commutes;    // its first two operands could be exchanged
    size_t index;     // in execution order, and distinct across the two outlines of a diff
    size_t place;     // of an input or an output in its list
    Vertex *home;     // the graph of an input or an output
    Node *node;       // for a function's graph, one that stands for its name and attributes
    Value *value;     // a node's first result
    const Data *data;
    uint64_t identity; // of a weight without elements, as absent.h gives it, or 0
    struct {
        Edge *items; // by slot
        size_t count;
    } operands;
    Edge *uses;
    uint64_t op;      // only those with the same one can be partners
    uint64_t label;   // with attributes, or a weight's elements
    uint64_t content; // with the weights that it reads too
    Surroundings around[2];
    Vertex *partner;
};

typedef VEC(Vertex *) Vertices;

typedef struct Outline {
    const Model *model;
    Vertices vertices; // each after what it reads; the first is the main graph
    Vertices inputs, outputs;
    uint64_t fingerprint; // equal for models that differ only in names and order
} Outline;

// `identities` are by value id, or NULL if no weight has one. A reference that `other` lacks is
// left out, as the calls show what changed.
Outline outline_of(Arena *arena, const Model *model, const Model *other, const uint64_t *identities,
                   size_t first_index);
// The operand of `other` that stands where `edge` does in its own user, or NULL. If both commute,
// their first two are taken crosswise where more agrees so. Until a partner changes, that is one
// choice for both edges, from either side.
const Edge *like_operand(const Vertex *other, const Edge *edge);
// That operand of the partner of the edge's own user. NULL if there is no partner, too.
const Edge *facing_edge(const Edge *edge);
// The slot as digests see it, in which two operands that commute are alike.
uint64_t edge_place(const Edge *edge);
// Those that have a value, by its name.
Map vertices_by_name(Arena *arena, const Vertices *vertices);

static inline const char *vertex_name(const Vertex *vertex)
{
    return vertex->value ? vertex->value->name : NULL;
}

#define EACH_READER(it, vertex) for (const Edge *it = (vertex)->uses; it; it = it->next_use)
