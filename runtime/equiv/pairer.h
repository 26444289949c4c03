// What the parts of the comparison share. A is run first and kept. B is then walked, and goes on
// from A's value at each pair, so that no difference spreads.
#pragma once

#include "ir/ancestry.h"
#include "runtime/equiv/equiv.h"
#include "runtime/ops/frame.h"
#include "runtime/sketch.h"

// Of a value of B that has no partner: how things stand on the way back to the values that have.
typedef struct Stretch {
    size_t cursor;    // the latest place in A that it is computed from
    int length;       // in nodes
    int floats;       // values on it that are floats, and depend on an input
    bool missed;      // a value on it was near one of A's, and yet beyond the budget
    double missed_by; // how far the last such value was, as sketch_distance has it
} Stretch;

// What is known of a value of either graph.
typedef struct Entry {
    const Value *partner;
    uint64_t identity;   // equal for values that the same nodes compute from the same operands
    const char *blocked; // why it cannot be computed
    bool invalid;        // and nothing else could compute it either
    unsigned probe;      // the last one that reached it
    bool live, varies;   // an output depends on it; it depends on an input

    // In A.
    const Sketch *sketch;
    const Value *twin; // the next with the same operator and operands
    bool invented;     // it cannot be computed, and has random elements
    bool covered;      // it is inside a region
    double nearest;    // the distance of the nearest value of B that was held against it
    double total;      // of its elements

    // In B.
    Held *stand_in;          // its partner's elements, in its own type
    const Value *designated; // the output of A that it must equal
    Stretch stretch;
    Judgement *judgement; // NULL if it has no partner, or the same nodes as that

} Entry;

typedef struct Side {
    Model *model;
    Frame exact;  // without noise
    Frame replay; // holds one region at a time
    Tracer tracer;
    Entry *entries; // by value id
    Map by_name;
} Side;

typedef struct Pair {
    const Value *a, *b;
} Pair;

// What a pair replaced, so that it can be taken back.
typedef struct Undo {
    Pair pair;
    const Value *partner_of_a;
    Entry of_b;
} Undo;

typedef struct Pairer {
    Arena arena;
    Side a, b;
    Equivalence *result;
    Map by_derivation;           // the first of A's values for each operator and operands
    VEC(struct Listing) by_size; // A's tensors
    VEC(Pair) outputs;           // either may be NULL
    double near;                 // no two values that are further apart are taken to be the same
    bool same_opsets;
    bool has_rounded_all, bears_rounding; // of B, once a region has given cause to try
    bool probing;                         // pairs are tentative
    VEC(Undo) undos;
    unsigned probes;
    Values held;      // those that B's exact frame may hold
    size_t portraits; // how many more may be made
    Detective detective;
} Pairer;

static inline Entry *entry_of(const Side *side, const Value *value)
{
    return &side->entries[value->id];
}

static inline size_t place_of(const Side *side, const Value *value)
{
    return side->tracer.places[value->id];
}

// NULL if it was not computed.
static inline const Held *held_by(const Side *side, const Value *value)
{
    return side->exact.held[value->id];
}

static inline bool holds_tensor(const Held *held)
{
    return held && held->kind <= HOLDS_COMPLEX && dtype_is_real(held->value.view.dtype);
}

static inline Sketch sketch_of_held(const Held *held)
{
    return sketch_of(&held->value.view);
}

// side.c
void side_open(Side *side, Model *model, const Backend *backend);
void side_close(Side *side);
// Its own elements, for a weight. For any other value, nothing.
void side_hold_weight(Frame *frame, const Value *value);
// Whether an output depends on the node.
bool side_needs(const Side *side, const Node *node);
// Back to the values that have partners.
Ancestry side_trace(Side *side, Arena *arena, const Value *value);
// Computes the node in the exact frame, or says in its results' entries why that cannot be done.
bool side_execute(Side *side, const Node *node, Arena *reasons);
// Of the node's operator and attributes, and its operands' identities. A result's derivation is
// that, mixed with its position.
uint64_t side_derivation(const Side *side, const Node *node);
// A's value of the same name. NULL across dialects, where names mean other things.
const Value *namesake_in_a(const Pairer *p, const Value *b);

// reference.c
void reference_run(Pairer *p);
// The first of A's values that is derived so, or NULL. Its twins follow it.
const Value *reference_find(const Pairer *p, uint64_t derivation);

typedef struct Listing {
    int64_t count;
    size_t place;
    const Value *value;
} Listing;

typedef struct Listings {
    const Listing *items;
    size_t count;
} Listings;

// A's tensors of `count` elements: at most `before` of them up to `place`, and `after` past it.
Listings reference_around(const Pairer *p, int64_t count, size_t place, size_t before,
                          size_t after);

// interface.c: pairs the inputs, weights and outputs, and gives the first two their elements.
// `made_up` keeps the inputs that the stimulus lacks.
bool interface_pair(Pairer *p, Stimulus stimulus, TensorSet *made_up, const Warnings *warnings,
                    Error *error);

// replay.c
typedef enum Replay {
    REPLAY_BUDGET,
    REPLAY_THOROUGH,
    REPLAY_OTHER_BRANCH, // of each If, with budgets
    REPLAY_ROUNDED,      // as a correct runtime would
    REPLAY_EXACT,        // without noise
    REPLAY_LARGER        // likewise, from activations that are LARGER_BY times as large
} Replay;

enum { LARGER_BY = 16 };
enum { LONG_REGION = 256 }; // in nodes; a longer one is freed as it is computed

// Leaves the region's last value in the side's replay frame. replay_end must follow either way.
bool replay_begin(Side *side, const Ancestry *region, Replay how, Error *error);
void replay_end(Side *side, const Ancestry *region);
// Whether it is a paired float that follows the inputs, and is no mask.
bool is_activation(const Side *side, const Value *value);

// doubts.c: of a pair that agrees. Changes the verdict if these inputs hide a difference.
void pair_doubt(Pairer *p, Pair pair, Judgement *j);

// judge.c. B's exact frame holds `pair.b`.
// Whether the two are the same to double precision.
bool pair_is_exact(Pairer *p, Pair pair);
Judgement pair_judge(Pairer *p, Pair pair);
// Its last step, which computes both regions again with their budgets. `j` gives the types.
Judgement pair_score(Pairer *p, Pair pair, Judgement j, Replay how);

// why.c: gives a finding its cause, if one fits. B's exact frame holds `pair.b`.
void pair_explain(Pairer *p, Pair pair, Judgement *j);

// pair.c
// `judgement` is NULL for a pair that needs none.
void pair_make(Pairer *p, Pair pair, const Judgement *judgement);
// While probing: notes how the two stand, for pairs_undo. `pair.a` may be NULL.
void pair_save(Pairer *p, Pair pair);
void pairs_undo(Pairer *p);

// walk.c
// Has B's exact frame hold `b`, if it can be computed.
void walk_compute(Pairer *p, const Value *b);
// Looks for partners for the node's results.
void walk_node(Pairer *p, const Node *node);
// The same for a weight that no weight of A equals.
void walk_weight(Pairer *p, const Value *weight);
// Empties B's exact frame.
void walk_forget(Pairer *p);

// locate.c: among the values that lead to `lost` and have no partner, pairs the first that should
// have agreed with one of A's. Returns it, or NULL.
const Value *locate_divergence(Pairer *p, const Value *lost, bool surely_differs);
