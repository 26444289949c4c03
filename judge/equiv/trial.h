// Agreeing on one set of inputs leaves room for a difference that those inputs do not reach. A
// trial gives some values of A other elements, and the same to the values of B that are paired with
// them, and computes on from there in both graphs.
//
// A trial that changes only inputs is a run that a user could make, so a difference that reaches
// an output is a finding. One that changes values inside the graph reaches any threshold, but may
// be no run at all, so by itself it can only leave a region unchecked.
//
// The values that a trial changes are the members of a cut through both graphs. The features of the
// nodes after the cut say which strategies are worth drawing its members' elements from.
#pragma once

#include "judge/equiv/pairing.h"

// An operator whose schema lacks a trait costs time, or leaves a region unchecked.
static inline bool node_has_softmax(const Node *node)
{
    return node_has_trait(node, TRAIT_SOFTMAX) || node_has_trait(node, TRAIT_ATTENTION);
}

// It may stand between a mask and the softmax that the mask is for.
static inline bool node_passes_on_mask(const Node *node)
{
    return node_has_trait(node, TRAIT_MOVES) || node_has_trait(node, TRAIT_ADDS) ||
           node_has_trait(node, TRAIT_MASKING);
}

static inline bool reads_one_value_twice(const Node *node)
{
    return operand_at(node, 0) && operand_at(node, 0) == operand_at(node, 1);
}

// interval.c
typedef struct Interval {
    double lowest, highest;
} Interval;

// What its elements lie in, whatever the inputs.
Interval value_interval(const Value *value);
// Of its elements other than NaN. With none, the lowest is above the highest.
Interval view_interval(const View *view);

static inline bool view_is_all(const View *view, double number)
{
    Interval interval = view_interval(view);
    return interval.lowest >= number && interval.highest <= number;
}

// dependence.c: fills in each state's `depends`, `is_mask` and `gate`.
void dependence_find(Pairing *p);

// trial.c
typedef enum TrialOutcome {
    TRIAL_AGREES,
    TRIAL_DIFFERS,
    TRIAL_REFUSED, // A does not take such operands
    TRIAL_UNKNOWN  // it would cost too much, or needs a node that irlens cannot compute
} TrialOutcome;

typedef struct PairResult {
    TrialOutcome outcome;
    Pair end; // the first that differs
    Judgement judgement;
} PairResult;

PairResult trial_run(Pairing *p, Cones cones, const TrialSetup *trial);
// Through all that lies between its overrides and `ends`.
PairResult trial_run_to(Pairing *p, Pairs ends, const TrialSetup *trial);

// cut.c
typedef enum MemberKind { MEMBER_FLOAT, MEMBER_INTEGER, MEMBER_TRUTH, MEMBER_MASK } MemberKind;

// A value of A that a trial may change.
typedef struct Member {
    const Value *value;
    const Held *held; // on the first inputs
    MemberKind kind;
    DType dtype; // the narrowest that either graph has it in
    Interval interval;
    Dim entries; // of the smallest table that it indexes, or 0
    bool in_a, in_b;
} Member;

// A number that a region has as an attribute, or in a small constant.
typedef struct Literal {
    Side *side;
    const Node *node;
    Arg *arg; // that is it, or holds it
    int64_t position;
    double value;
    bool is_integer;
} Literal;

// A constant that only one graph has, of which a lookup reads a part.
typedef struct Table {
    const Value *value;
    Shape shape;
    bool is_read_by_size;
} Table;

// What the nodes between a cut and its pair have that bears on their trials.
typedef struct Features {
    VEC(Literal) numbers;
    VEC(Table) tables;
    Values empty; // of A, with no elements, though they are computed from the inputs' elements
    bool is_polynomial, has_softmax, has_strides, tests_finiteness, ignores_a_label;
    bool has_floats[2];        // in A and in B, among the values that follow from the inputs
    bool has_half[2];          // likewise, f16 or another dtype with a short range
    const char *unknown_where; // a trial notes here a flag that leads to, say, a random node
    uint64_t form; // equal for regions that differ only in weights, as a model's layers do
} Features;

// Values that a region is computed from in both graphs.
typedef struct GraphCut {
    Arena arena;
    Pair pair;
    Cones cones; // from the members to the pair
    VEC(Member) members;
    bool has_positions;   // as members, though they follow from the inputs' sizes alone
    VEC(uint64_t) passed; // the identities of pairs that it lies before
    Features features;    // once features_find has been called
} GraphCut;

// As near to the pair as it can be.
void cut_near(Pairing *p, Pair pair, bool has_positions, GraphCut *cut);
void cut_at_inputs(Pairing *p, Pair pair, GraphCut *cut);
// The one with this identity in A, or NULL.
Member *cut_member(const Pairing *p, const GraphCut *cut, uint64_t identity);
// Whether only one of the graphs reads some member.
bool cut_is_lopsided(const GraphCut *cut);
// Moves it back past such members, or past one that follows from another. False if there is none,
// or if that would take it too far.
bool cut_widen(Pairing *p, GraphCut *cut);
// 0 unless the value of A is an index.
Dim entries_indexed_by(Pairing *p, const Value *a);

// features.c
void features_find(Pairing *p, GraphCut *cut);
// The elements of a value that does not depend on the inputs, or NULL.
const View *constant_view(const Side *side, const Value *value);

// weights.c
// Whether the two have one shape, and no element is further apart than `tolerance` of its size.
bool weights_agree(Pairing *p, const View *a, const View *b, double tolerance);
// A weight of B that is A's but for some elements, though the region agrees; or NULL.
const Value *weight_unreached(Pairing *p, const GraphCut *cut, bool is_exact);

// draws.c
typedef struct Strategy Strategy;

// Goes through the operands that are worth trying at a cut. Set the first four, and zero the
// rest.
typedef struct Draws {
    Pairing *p;
    const GraphCut *cut;
    bool is_repeat;        // a region of this form has had its trials
    const Overrides *kept; // stand for the members that a strategy leaves alone, if this is set
    bool was_refused;      // for the caller to set, once A has refused a trial
    Arena arena;           // of the present trial
    const Strategy *strategy;
    int64_t round, rounds;
    MemberKind kind;   // of the members that the strategy is for
    bool are_ordinary; // they reach no threshold in particular
    TrialSetup trial;
} Draws;

bool draws_next(Draws *draws);
// Leaves out the other rounds of the present strategy.
void draws_skip_strategy(Draws *draws);
// "%x has rows of zeros"
const char *draws_text(const Draws *draws, Arena *arena);
// Whether the draws look up every entry of each table.
bool draws_sweep_tables(const GraphCut *cut);
// Gives the integers among the members values up to a thousand. False if there are none.
bool draws_of_counts(Draws *draws);
// Takes the padding out of the masks, and its text names what they had. False if they had none.
bool draws_without_padding(Draws *draws);
// Gives the floats values whose squares overflow f16. False unless A has them all in f16.
bool draws_of_large_halves(Draws *draws);

// examine.c: tries each region that agrees, up to the first finding.
void regions_examine(Pairing *p);

// schedule.c
// Of graphs that agree on the first inputs. It stops at the first finding.
void trials_run(Pairing *p);
// Runs both graphs on `inputs`, and adds a finding if an output differs. If there are `suspects`,
// it goes past them only if one differs. `shapes` is a TrialSetup's.
TrialOutcome inputs_try(Pairing *p, Overrides inputs, Pairs suspects, Shape *shapes,
                        const char *text);
Overrides overrides_of(const Pairing *p, Arena *arena, const TensorSet *inputs);
// Notes inputs on which the graphs are known to differ, so that they are compared on those.
void pairing_keep_inputs(Pairing *p, const Overrides *overrides, const char *text);

// windows.c
#define SMALLEST_WINDOW 3 // those below are passed by the even sizes

// Notes the numbers in the region that only larger sizes could reach.
void windows_find(Pairing *p, const GraphCut *cut);

// sizes.c
// Tries other sizes, and those past each window.
void sizes_try(Pairing *p);

// steps.c: runs B token by token, if it has caches that A lacks.
void steps_try(Pairing *p);

// ranges.c: adds a finding for each input that B takes in fewer sizes than A.
void sizes_compare_ranges(Pairing *p);
