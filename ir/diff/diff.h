// What changed between two models, A and B. Names and order are no part of a model's meaning,
// but for what a caller could mistake.
//
// A change is data: report/diff_words.h has the words for it. A GraphDiff owns its lists, and
// borrows both models.
#pragma once

#include "ir/diff/derivation.h"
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

// What exactly happened. Each comment says which of the facts a change of that form has.
typedef enum ChangeForm {
    FORM_NODES,  // those of one side became those of the other; either may have none
    FORM_FOLDED, // the nodes became a weight
    FORM_ADDED,  // an input, an output, an unused weight, or the function that is the subject
    FORM_REMOVED,
    // Of a node, whose operator is the subject, or of an input or an output. If just one operand
    // differs, it is each side's `value`.
    FORM_ARGUMENTS,
    FORM_MOVED, // to another graph
    FORM_LOST_OPERAND,
    FORM_GAINED_OPERAND,
    FORM_OPERANDS_SWAPPED,
    FORM_OTHER_OPERAND,
    FORM_OTHER_OPERANDS,
    FORM_TIED, // that other operand is a weight, which it now shares with another node
    FORM_TYPE, // of `value`
    // Of inputs or outputs.
    FORM_REORDERED,
    FORM_LOST_DEFAULT,
    FORM_GAINED_DEFAULT,
    FORM_NAME_TAKEN, // `value` has another name, and another value has its old one
    FORM_RANGE,      // of the size that is the subject, or without one of the input itself
    FORM_CLAUSE,     // which the subject names
    // Of a weight, with its `data`.
    FORM_TRANSPOSED,
    FORM_RESHAPED,
    FORM_OTHER_SHAPE,
    FORM_CAST,
    FORM_OTHER_DTYPE, // and other elements than a cast gives
    FORM_OTHER_ELEMENTS,
    // Of weights, without.
    FORM_WEIGHTS_SWAPPED, // each side's `value` is one of the two in A
    FORM_MERGED,          // with one that has the same elements
    FORM_DUPLICATED,
    // Of the whole model.
    FORM_OPSET, // the `version` of the domain that is the subject
    FORM_DIALECT,
    FORM_COUNT
} ChangeForm;

// How much of a change tells it from others: as much as fits on a line of a report.
enum { TELLING_OPERATORS = 3, TELLING_ITEMS = 8, TELLING_CHARACTERS = 60 };

// What one side has of the thing that changed.
typedef struct Fact {
    const Value *value;
    const Value *was; // in A, for an operand of B's that has a partner
    bool is_graph;    // the operand is a region, and no value
    const Data *data;
    const SizeRange *range;
    const char *clause;
    int64_t version;
} Fact;

// An attribute or a literal argument that differs.
typedef struct ArgumentChange {
    const char *name; // NULL if it is given only by place
    size_t place;
    const Arg *a, *b; // NULL where it is left out
} ArgumentChange;

typedef struct ChangeSide {
    const char *name; // of the last node's first result, or else of the value; NULL if it has none
    Nodes nodes;      // in execution order
    Values values;    // the weights, inputs or outputs that are part of the change
    Nodes readers;    // of the weights, in a change that has no nodes; in execution order
    Fact fact;
    // If B's one node has a partner, a copy of it in the partner's spelling, so that their lines
    // differ only where their meanings do. Otherwise NULL.
    const Node *shown;
} ChangeSide;

// How far a weight moved, if it kept its shape.
typedef struct Movement {
    int64_t changed, count; // of elements; both are 0 if nothing was measured
    double max_abs, relative_l2;
} Movement;

// A value of B that is read where one of A was, by nodes or outputs that both graphs have.
typedef struct Replacement {
    const Value *a, *b;
    Nodes readers; // B's
    bool is_output;
    const Node *partial_reader; // one of them that read `a` twice, and does not read `b` twice
    uint64_t places;            // a digest of the readers' operators, and which operand it is
} Replacement;

typedef struct Change {
    ChangeKind kind;
    ChangeForm form;
    const char *subject; // as its form says, or NULL
    ChangeSide a, b;
    VEC(ArgumentChange) arguments;
    bool has_other_results; // a node gives some that its partner leaves out, or the reverse
    Movement movement;
    VEC(Derivation) derivations; // of those of B's weights that are made of A's
    VEC(Replacement) boundary;   // of a rewrite, an addition, a removal or a rewiring
    const Node *site; // of either side: the one whose module and line locate it. It may be NULL.
    size_t retyped;   // the later values whose type changed with it

    uint64_t gist, likeness; // digests of what its title tells, and of all but names and places
    size_t first_of_gist;    // the place in the list of the first change that has the same gist
    size_t first;            // and of the first that has the same likeness
    size_t repeats;          // on that first one, how many there are; 0 on the others
    // On a first one that is the odd one out: the first of the many to the same thing that it is
    // unlike, and the earliest of its nodes that they lack, if there is one.
    const struct Change *usual;
    const Node *departure;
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
    size_t ignored; // learned weights whose elements the caller took away beforehand
    bool is_narrowed;
    size_t elsewhere; // the changes that this took out
} GraphDiff;

// Overwrites `diff`.
void model_diff(const Model *a, const Model *b, GraphDiff *diff);
// Leaves only the changes that `keep` marks, by place, and counts and links those anew.
void diff_narrow(GraphDiff *diff, const bool *keep);
void diff_free(GraphDiff *diff);

const char *change_kind_name(ChangeKind kind);
// NULL if it is unknown, or is the model itself.
const char *module_of_change(const Change *change);
// Whether its elements can be read, and are few enough to show.
bool data_is_small(const Data *data);
// Whether it is a scalar or a few integers, and so a setting of its reader, such as an epsilon or
// the axes, rather than something learnt. Takes NULL.
bool data_is_setting(const Data *data);
bool node_is_constant(const Node *node);
// NULL unless the node is a Constant that holds numbers.
const Data *constant_node_data(Arena *arena, const Node *node);
