// What changed between two models, A and B. Names and order are no part of a model's meaning,
// but for what a caller could mistake.
//
// A GraphDiff owns its lists and texts, and borrows both models.
#pragma once

#include "ir/graph.h"

#define CHANGE_KINDS(X)                                                                 \
    X(ADDED, "added")         /* nodes, or a weight that nothing uses */                \
    X(REMOVED, "removed")     /* likewise */                                            \
    X(REWRITE, "rewrite")     /* connected nodes that became others */                  \
    X(OPERATOR, "operator")   /* one node that became one of another operator */        \
    X(ATTRIBUTE, "attribute") /* or a literal argument */                               \
    X(REWIRED, "rewired")     /* a node that reads other values, or in another order */ \
    X(WEIGHT, "weight")       /* or a constant, or an input's default */                \
    X(SWAPPED, "swapped")     /* two weights, each where the other was */               \
    X(TYPE, "type")           /* of a result, with no other change to account for it */ \
    X(INPUT, "input")                                                                   \
    X(OUTPUT, "output")                                                                 \
    X(FUNCTION, "function")                                                             \
    X(OPSET, "opset")                                                                   \
    X(DIALECT, "dialect") /* then it is the only change */

#define X(id, name) CHANGE_##id,
typedef enum ChangeKind { CHANGE_KINDS(X) } ChangeKind;
#undef X

typedef struct ChangeSide {
    const char *name; // of the last node's first result, or else of the value; NULL if it has none
    Nodes nodes;      // in execution order
    Values values;    // the weights, inputs or outputs that are part of the change
} ChangeSide;

// How far a weight moved, if it kept its shape.
typedef struct Movement {
    int64_t changed, count; // of elements; both are 0 if nothing was measured
    double max_abs, relative_l2;
} Movement;

typedef struct Change {
    ChangeKind kind;
    ChangeSide a, b;
    const char *text;   // "7 nodes became 1 onnx.Gelu"; it names no value
    const char *detail; // what is particular to this one, or NULL
    Movement movement;
    size_t retyped; // the later values whose type changed with it
    size_t first;   // the place in the list of the first change that is like this one
    size_t repeats; // on that first one, how many there are; 0 on the others
} Change;

typedef struct GraphDiff {
    Arena arena;
    const Model *a, *b;
    VEC(Change) changes; // in execution order
    // Nodes, inputs, outputs and unused weights that only one side has; the changes to what both
    // have; and the values that have a partner of another name.
    size_t added, removed, changed, renamed;
    Value **a_to_b, **b_to_a; // each value's partner, or NULL, by id
    // The weights of A whose elements, or whose partner's, could not be read. A diff with no change
    // shows the models to be the same only if there are none.
    Values uncompared;
} GraphDiff;

// Overwrites `diff`.
void model_diff(const Model *a, const Model *b, GraphDiff *diff);
void diff_free(GraphDiff *diff);

const char *change_kind_name(ChangeKind kind);
// "7 nodes became 1 onnx.Gelu ×12; 2 weights changed", or "no change". It may quote the models, so
// escape it before showing it.
const char *diff_summary(Arena *arena, const GraphDiff *diff);
