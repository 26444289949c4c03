// What the parts of the comparison share. A is run first and kept. B is then walked, and goes on
// from A's value at each pair, so that no difference spreads.
//
// Some words have one meaning throughout this folder:
//
//     pair       a value of each graph that stand for the same thing; each is the other's partner
//     path       the values of B that have no partner, back from one of them to those that have
//     cone       the nodes of one graph that lead to some values, back to ones that are given
//     replay     one more run of a cone, with a budget, with rounding or with other operands
//     probe      a walk on from a pair that is only guessed, which is taken back afterwards
//
// A value of B has at most one partner, whereas several may share one of A's. Nothing changes what
// A's exact frame holds once A has run.
#pragma once

#include "ir/ancestry.h"
#include "ir/schema/schema.h"
#include "ir/walk.h"
#include "judge/compare/sketch.h"
#include "judge/equiv/equiv.h"
#include "runtime/interpreter/frame.h"

// Of a value of B that has no partner: how things stand on the way back to the values that have.
typedef struct UnpairedPath {
    size_t cursor;    // the latest place in A that it is computed from
    int length;       // in nodes
    int floats;       // values on it that are floats, and depend on an input
    bool missed;      // a value on it was near one of A's, and yet beyond the budget
    double missed_by; // how far the last such value was, as sketch_distance has it
} UnpairedPath;

// Each includes those before it.
typedef enum Dependence {
    DEPENDS_ON_NOTHING,
    DEPENDS_ON_SIZES,  // of the inputs
    DEPENDS_ON_TRUTHS, // the elements of inputs that are masks or flags
    DEPENDS_ON_NUMBERS // those of any other input
} Dependence;

// What is known of a value of either graph.
typedef struct ValueState {
    const Value *partner;
    uint64_t identity;   // equal for values that the same nodes compute from the same operands
    const char *blocked; // why it cannot be computed
    bool invalid;        // and nothing else could compute it either
    unsigned probe;      // the last one that reached it
    bool is_outer;       // of the main graph, and not of a subgraph or a function
    bool live, varies;   // an output depends on it; it depends on an input
    Dependence depends;  // known once the trials begin

    // In A.
    const Sketch *sketch;
    const Value *twin; // the next with the same operator and operands
    bool invented;     // it cannot be computed, and has random elements
    bool covered;      // it is inside a region
    double nearest;    // the distance of the nearest value of B that was held against it
    double total;      // of its elements
    bool is_mask;
    Dim gate;         // it follows from sizes alone, one of which is compared with this
    bool has_entries; // the next is known
    Dim entries;      // of the smallest table that it indexes

    // In B.
    Held *stand_in;          // its partner's elements, in its own type
    const Value *designated; // the output of A that it must equal
    UnpairedPath stretch;
    Judgement *judgement; // NULL if it has no partner, or the same nodes as that
} ValueState;

// What it costs to start one, in elements. A long loop over small tensors costs little else.
#define WORK_OF_A_KERNEL 4096

typedef struct Side {
    Model *model;
    const struct Side *reference; // A's, which may be itself
    const struct Side *other;
    Frame exact;  // without noise
    Frame replay; // holds one region at a time
    Frame shapes; // foresees what a trial would cost
    Meter meter;  // of the exact frame
    Tracer tracer;
    ValueState *states; // by value id
    Map by_name, by_label, function_digests;
} Side;

typedef struct Pair {
    const Value *a, *b;
} Pair;

typedef VEC(Pair) Pairs;

// What a pair replaced, so that it can be taken back.
typedef struct Undo {
    Pair pair;
    const Value *partner_of_a;
    ValueState of_b;
} Undo;

// The inputs that two graphs are first run on.
typedef struct Feed {
    const TensorSet *inputs; // under A's names
    const TensorSet *also;   // more that are to be tried, or NULL
    bool is_made_up;
} Feed;

// A number in a region that the inputs' sizes are too small to reach.
typedef struct SizeWindow {
    Pair pair;
    const Value *at; // the result of the node that has it
    Dim size;
    bool in_a, in_b;
    bool rounds;      // only a run that rounds would show it
    bool is_hidden;   // its pair differs past it, and the outputs did not
    bool is_unpassed; // a size that A may take could not be tried
} SizeWindow;

// An input of B that A lacks, where B has caches.
typedef struct NewInput {
    const Value *value;
    View first;        // its elements on the first step
    const Value *next; // the output that it is on the next step, or NULL
} NewInput;

// The shapes that A declares, before any size was chosen.
typedef struct DeclaredShape {
    Value *value;
    Shape shape;
} DeclaredShape;

// What stays the same from one set of inputs to the next.
typedef struct Task {
    Model *a, *b;
    const Backend *backend;
    Stimulus stimulus;
    VEC(DeclaredShape) declared;
    bool has_open_sizes;
    size_t least_total; // a SizeChoice's; A refuses those before it
    TensorSet telling;  // inputs on which a trial has shown a difference
} Task;

typedef struct Pairing {
    Arena arena;
    Task *task;
    Side a, b;
    Equivalence *result;
    Feed feed;
    bool a_has_failed; // on the feed: a node refuses its operands, or gives NaN
    bool has_strides;  // in a region, so that it may depend on a size's remainder
    VEC(SizeWindow) windows;
    const char *telling_text; // what is particular to the telling inputs, once there are some
    Map by_derivation;        // the first of A's values for each; its twins follow it
    Map by_size;              // for each count of elements, the Values of A that have it, by place
    Pairs inputs, outputs;    // either value of one may be NULL
    VEC(NewInput) new_inputs;
    Pairs computed_outputs; // those that both graphs have and can compute, once the trials begin

    double near; // no two values that are further apart are taken to be the same
    bool same_opsets;
    bool has_rounded_all, bears_rounding; // of B, once a region has given cause to try
    bool probing;                         // pairs are tentative
    VEC(Undo) undos;
    unsigned probes;
    Values held;      // those that B's exact frame may hold
    size_t portraits; // how many more may be made
    CauseMemory cause_memory;
} Pairing;

static inline ValueState *state_of(const Side *side, const Value *value)
{
    return &side->states[value->id];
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

// What is computed from the value starts from this. It may be NULL.
static inline const Held *source_of(const Side *side, const Value *value)
{
    return state_of(side, value)->stand_in ? state_of(side, value)->stand_in : held_by(side, value);
}

// The value itself in A, and its partner in B.
static inline const Value *value_in_a(const Side *side, const Value *value)
{
    return side == side->reference ? value : state_of(side, value)->partner;
}

// Equal for values of either graph that stand for the same thing. The value is A's, or has a
// partner.
static inline uint64_t identity_in_a(const Side *side, const Value *value)
{
    return state_of(side->reference, value_in_a(side, value))->identity;
}

static inline bool holds_tensor(const Held *held)
{
    return held && held->kind <= HOLDS_COMPLEX && dtype_is_real(held->value.view.dtype);
}

static inline const Shape *shape_of(const Held *held)
{
    return &held->value.view.shape;
}

// -1 unless it is a tensor.
static inline int64_t elements_in(const Held *held)
{
    return holds_tensor(held) ? shape_count(shape_of(held)) : -1;
}

// The value that is the argument at this place. NULL if that is anything else, or there is no node.
static inline const Value *operand_at(const Node *node, size_t place)
{
    const Arg *arg = node && place < node->args.count ? &node->args.items[place] : NULL;
    return arg && arg->kind == ARG_VALUE ? arg->value : NULL;
}

// The slot holds NULL at first.
static inline const Value **value_by_digest(Pairing *p, Map *map, uint64_t digest)
{
    return map_get_or_new_at(&p->arena, map, digest, sizeof(Value *));
}

// equiv.c: as models_compare, by the numbers alone.
bool graphs_compare(Model *a, Model *b, Stimulus stimulus, const Backend *backend,
                    const Warnings *warnings, Equivalence *result, Error *error);

// side.c
void side_open(Side *side, Model *model, const Side *reference, const Backend *backend);
void side_close(Side *side);
// Its own elements, for a weight. For any other value, nothing.
void side_hold_weight(Frame *frame, const Value *value);
// Whether an output depends on the node.
bool side_needs(const Side *side, const Node *node);
// Whether the value is, or is paired with, one that A could not compute and has made up.
bool side_invents(const Side *side, const Value *value);
// Back to the values that have partners.
Ancestry side_trace(Side *side, Arena *arena, const Value *value);
// Computes the node in the exact frame, or says in its results' states why that cannot be done.
bool side_execute(Side *side, const Node *node, Arena *reasons);
// A's value of the same name. NULL across dialects, where names mean other things.
const Value *namesake_in_a(const Pairing *p, const Value *b);

// derivation.c
// Of the node's operator, attributes and bodies, and its operands' identities. A result's
// derivation is that, mixed with its position. `depth` counts the graphs around the node's own.
uint64_t side_derivation(Side *side, const Node *node, int depth);
// One that is absent is like no other.
uint64_t weight_identity(const Value *weight);

// reference.c
void reference_run(Pairing *p);

// A's tensors of `count` elements: at most `before` of them up to `place`, and `after` past it.
Values reference_around(Pairing *p, int64_t count, size_t place, size_t before, size_t after);

// interface.c
// Says which inputs stand for each other.
void interface_match_inputs(Pairing *p, const TensorSet *given);
// Pairs the inputs, weights and outputs, and gives the first two their elements.
bool interface_pair(Pairing *p, Error *error);

// caches.c
// Gives B's new inputs their elements, and takes their next versions off the outputs.
void caches_hold(Pairing *p);
// Leaves the findings unchecked if they may only come from new inputs that are not a first step's.
void caches_excuse_findings(Pairing *p);
// NULL if the value is none.
NewInput *new_input_for(const Pairing *p, const Value *b);
// By B's value id: the caches, and what is made from one up to a value that is judged in steps.
const bool *readers_of_caches(Pairing *p);
// Whether it is such a reader, and has floats that stand for A's.
bool is_judged_in_steps(const Pairing *p, const bool *reads_cache, const Value *b);

static inline bool is_cache(const NewInput *input)
{
    return input->next && dtype_is_float(input->first.dtype);
}

// feed.c
// An open size is taken by its axis, from these in turn.
enum { SIZE_CLASSES = 4 };

typedef struct SizeChoice {
    Dim by_axis[SIZE_CLASSES];
    Dim increment; // by which each name's size exceeds that of the name before it
    size_t total;  // which name, from 1, is as long as axes 1 and 2 together; or 0
} SizeChoice;

void shapes_declare(Task *task, Arena *arena);
void shapes_restore(const Task *task);
// Whether A's nodes take these sizes. It sets `total` if they need that, as a mask over both a
// cache and new tokens does.
bool feed_fit(Pairing *p, SizeChoice *sizes);
// These if they fit, or else the least that do.
SizeChoice feed_sizes_from(Pairing *p, SizeChoice sizes);
// A mask that is indexed may be too short whatever the shapes say. If so, this finds the `total`
// that A takes, for these sizes and for later ones.
void feed_find_total(Pairing *p, SizeChoice *sizes);
// Gives A's open sizes those of `sizes`, unless B fixes them, and makes up inputs.
bool feed_make_up(Pairing *p, const SizeChoice *sizes, TensorSet *inputs, const Warnings *warnings,
                  Error *error);
// Moves floats to between 0 and 1, and integers to 1 or more, where logarithms, roots and quotients
// are defined. If `like` is set, only the floats that it has without a negative element.
void feed_confine(TensorSet *inputs, const TensorSet *like);
// Those that either graph was exported with, if both take them.
bool feed_samples(Pairing *p, TensorSet *inputs);
// The same, with made-up elements for each that is one number throughout. False if none is.
bool feed_enrich(Pairing *p, const TensorSet *samples, TensorSet *inputs);

// replay.c
typedef enum ReplayMode {
    REPLAY_BUDGET,
    REPLAY_THOROUGH,
    REPLAY_OTHER_BRANCH, // of each If, with budgets
    REPLAY_ROUNDED,      // as a correct runtime would
    REPLAY_EXACT         // without noise
} ReplayMode;

enum { LONG_REGION = 256 }; // in nodes; a longer one is too costly to search

// Nodes to compute again, in execution order. Their other operands keep the elements that they had.
typedef struct Cone {
    Nodes nodes;
    Values ends;
    size_t exact_tail; // how many of the last nodes do not round, even in REPLAY_ROUNDED
} Cone;

// Other elements for a value of A, and for those of B that are paired with it.
typedef struct Override {
    const Value *value;
    View elements; // packed
} Override;

typedef VEC(Override) Overrides;

// What a trial asks of B.
typedef enum Demand {
    DEMAND_EQUAL,
    DEMAND_EQUAL_WHERE_FINITE, // in A. Elsewhere A has failed, and B may do better
    DEMAND_FINITE              // where A is, as the numbers mean nothing
} Demand;

typedef struct TrialSetup {
    Overrides overrides;
    Demand demand;
    bool limits_range; // what is too large for its dtype is infinite
    bool rounds_b;     // B computes in floats what A computes in integers, so rounding is a fault
    Shape *shapes;     // gets those of A's results by value id, if it is set
} TrialSetup;

// What to compute in each graph. Each end of one should agree with the other's at that place.
typedef struct Cones {
    Cone a, b;
} Cones;

// One run of a cone. The side's replay frame is empty afterwards, but keeps the rules of the run.
typedef struct Replay {
    Side *side;
    Cone cone;
    ReplayMode mode;
    const TrialSetup *trial; // may be NULL
    Outcome outcome;
    Error error;
    const Held **ends; // each is NULL unless the outcome is OUTCOME_DONE
    bool has_order;    // a node ranked elements, of which equal ones may come in any order
} Replay;

// B's has the outcome and the error of A's if that failed.
typedef struct Replays {
    Replay a, b;
} Replays;

static inline Pair pair_at(const Cone *a, const Cone *b, size_t end)
{
    return (Pair){a->ends.items[end], b->ends.items[end]};
}

// NULL unless one of `overrides` replaces the value.
const Override *override_for(const Side *side, const Overrides *overrides, const Value *value);
// From the values that have partners to this one.
Cone cone_to(Side *side, Arena *arena, const Value *value);
// What each of these returns lasts as long as `arena`.
Replay replay_run(Side *side, Arena *arena, Cone cone, ReplayMode mode, const TrialSetup *trial);
Replays replay_both(Pairing *p, Arena *arena, Cones cones, ReplayMode of_a, ReplayMode of_b,
                    const TrialSetup *trial);

// Has the replay frame hold those of the node's operands that it lacks, as the Replay has them.
void replay_bind_operands(void *replay, const Node *node);

// cone.c
// From the overrides to `ends`. With NULL, from the inputs.
Cone cone_onward(const Side *side, Arena *arena, const Overrides *overrides, Values ends);
Cones cones_onward(Pairing *p, Arena *arena, const Overrides *overrides, Pairs ends);

// score.c
// B's exact frame holds `pair.b`, for these three. Whether the two are the same to double
// precision.
bool pair_is_exact(Pairing *p, Pair pair);
Judgement pair_judge(Pairing *p, Pair pair);
// Of a pair that is no longer tentative: overrides an agreement if rounding or the branch that was
// not taken hides a difference, and gives a finding its cause.
void pair_confirm(Pairing *p, Pair pair, Judgement *j);
// Gives `j` the types of that end. False if the two have other types, or need their budgets.
bool replays_agree(Pairing *p, const Replays *r, size_t end, Judgement *j);
// Holds `b` against `a` with the budgets of both, under the rules of the replays. If A's alone is
// thorough, B is allowed its roundings and nothing that is undefined. `given` has the types.
Judgement held_score(Pairing *p, const Replays *r, const Held *a, const Held *b, Judgement given);
// In L2, or as the share of integers that differ. NaN unless both are tensors of one size.
double held_error(Side *side, const Held *got, const Held *wanted);
// The budget that the tensor has gathered, or NULL.
Expr *budget_of(Eval *e, const Tensor *x);
// It keeps only the value and the types.
Judgement left_unchecked(Judgement given, const char *reason);

// ties.c: as held_score, for that end. But where A is thorough, it allows the orders that either
// side leaves open.
Judgement replays_score(Pairing *p, const Replays *r, size_t end, Judgement given);

// rounding.c
// Makes the pair imprecise if B's region loses far more by rounding than A's.
void pair_try_rounding(Pairing *p, Pair pair, Cones cones, Judgement *j);
// Adds a finding if B keeps values in fewer bits, and its outputs move far for that.
void narrowing_try(Pairing *p, Overrides overrides, const char *text);

// regions.c: what goes into the result.
void regions_list(Pairing *p);
// Gives the pair's region this judgement, or adds one. `trial` says on what, or is NULL.
void regions_set(Pairing *p, Pair pair, Judgement j, const char *trial);
// NULL if the pair has none.
Region *regions_find(const Pairing *p, Pair pair);
// As the two only happened to agree.
void regions_remove(Pairing *p, Pair pair);
// Each finding, and what inherits from one, becomes unchecked.
void findings_leave_unchecked(Equivalence *result, const char *reason);
// A gap that is of no one region is laid on B's first output.
void equivalence_add_gap(Equivalence *result, const Model *b, const char *reason);
// `b` may be NULL.
Judgement judgement_without_score(const Value *b, Verdict verdict, const char *reason);

// cause.c: the cause of a finding, if one fits. B's exact frame holds `pair.b`.
Cause pair_cause(Pairing *p, Pair pair);

// partners.c
// `judgement` is NULL for a pair that needs none.
void pair_make(Pairing *p, Pair pair, const Judgement *judgement);
// While probing: notes how the two stand, for pairs_undo. `pair.a` may be NULL.
void pair_save(Pairing *p, Pair pair);
void pairs_undo(Pairing *p);

// walk.c
// Has B's exact frame hold `b`, if it can be computed.
void walk_compute(Pairing *p, const Value *b);
// Looks for partners for the node's results.
void walk_node(Pairing *p, const Node *node);
// The same for a weight that no weight of A equals.
void walk_weight(Pairing *p, const Value *weight);
// Between their sketches. NaN unless both are tensors, and B's exact frame holds its own.
double walk_distance(const Pairing *p, Pair pair);
// Empties B's exact frame.
void walk_forget(Pairing *p);

// locate.c
typedef enum Presumption {
    PRESUME_NOTHING, // they may yet meet again, so only a node of A's with other operands will do
    PRESUME_NEAR,    // they do not, though the outputs are near each other
    PRESUME_FAR      // the outputs are far apart
} Presumption;

// Among the values that lead to `lost` and have no partner, pairs the first that should have agreed
// with one of A's. Returns it, or NULL.
const Value *locate_divergence(Pairing *p, const Value *lost, Presumption presumption);
