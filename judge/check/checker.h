// What the parts of the checker share.
#pragma once

#include "ir/ancestry.h"
#include "judge/check/check.h"
#include "judge/score/evaluator.h"
#include "judge/ties/search.h"
#include "runtime/pace.h"
#include "runtime/tensor/rerun.h"

// What the walk has learnt of a value.
typedef struct Standing {
    const Data *captured; // NULL if it is not, or if what was captured cannot be gone on from
    const Key *key;       // the first that stands for it
    Tensor traits;        // those that the captured elements are to be given
    const Value *blamed;  // the finding whose span it is in
    const Value
        *suspect; // a finding, or what inherits from one, among its nearest captured sources
    const Value *spoiler;     // a finding whose non-finite elements reach it
    bool may_be_tie;          // its node has taken one answer where there may be several
    bool only_masks;          // it goes into softmax, and nowhere else
    const Judgement *excused; // an overflow that reaches it, and has passed as only a mask
    bool has_fixed_dtype;     // not even a wider or a narrower one will do
    bool has_fixed_rank;      // nor will a batch axis more or less
    bool has_wrong_dtype;
    bool is_vouched_for; // it is in the span of a value that has passed,
    double resolution;   // with this
} Standing;

typedef struct Checker {
    Model *model;
    const TensorSet *capture;
    CheckReport *report;
    CheckOptions options;
    Rules rules;
    Frame walk;             // goes through the graph once
    Frame replay;           // computes a span again under other rules, as a rule on the host
    Frame drift;            // with that option, goes through the graph from the inputs alone
    Standing *standings;    // by value id
    const bool *ties_shown; // likewise
    TieMemory tie_memory;
    Pace pace;
    Tracer tracer;
    const Node **last_uses; // as graph_last_uses gives them
    CauseMemory cause_memory;
    int times_narrower[PRECISION_COUNT]; // findings that each explains, and no hypothesis does
} Checker;

// What a replay does with the NaNs and infinities that it starts from.
typedef struct Substitution {
    Values sources; // those that have any
    double for_nan; // if it is 0 they all stay, and leave undecided whatever they touch
} Substitution;

// A span's value as other replays gave it. Its trials then allow what these show a kernel may give.
typedef struct Leeway {
    Held *spread;         // with each NaN and infinity carried as far as it may be
    Held *substituted[2]; // with finite numbers in their place
    bool ranks_nan;       // a NaN meets an operator whose format does not say what then happens
    bool is_spoilt;       // they come from a finding
    Held *reruns[RERUN_COUNT];
    bool is_too_wide; // a fault could hide in the room that those leave
} Leeway;

// A captured value, and the nodes between it and the captured values that it is computed from.
typedef struct Span {
    Arena arena;
    const Value *value;
    Nodes nodes; // in execution order
    Values values;
    bool through_excused; // it goes on past the captured values that an excused overflow reaches
    bool settles_steps;   // it fails only where a tie is taken as its answers, and not as noise
    bool needs_margin;    // it has passed, and now a close call counts as a failure
    const Value *hides_order; // a finding, without which the order of its ties cannot be told
    unsigned lowerings;       // a bit for each Lowering that its last replay used
    NarrowWork narrow;        // likewise from its last replay
    unsigned terms;           // likewise for each BudgetTerm that mattered to it
    const Substitution *substitution; // for its replays; as a rule NULL
    Leeway leeway;
    bool is_sampled; // its trials are of these elements alone
    Box sample;
} Span;

// An exact value, with its budget, held against the capture.
typedef struct Trial {
    Eval eval;
    bool done;
    Expr *exact;
    Expr *variance; // NULL where they must be equal
    Expr *captured;
    Expr *slack;       // how far `exact` was free to move towards the capture; as a rule NULL
    Format stored;     // what the value is taken to be kept in
    bool needs_margin; // as its span does
    bool is_sample;    // likewise
    int64_t elements;  // of the whole value, which decide the threshold
    Score score;
    double slack_square_sum;
} Trial;

static inline Standing *standing_of(const Checker *c, const Value *value)
{
    return &c->standings[value->id];
}

// check.c: model_check, but for what writes.c adds.
void check_as_it_stands(Model *model, const TensorSet *capture, const Backend *backend,
                        CheckOptions options, CheckReport *report);
// Judges the keys that the report's matching has by value, and nothing else of a capture.
void check_matched(Model *model, const TensorSet *capture, const Backend *backend,
                   CheckOptions options, CheckReport *report);

// undisturbed.c: adds to the report of the recorded run.
void judge_undisturbed(Model *model, const TensorSet *capture, const Backend *backend,
                       CheckOptions options, CheckReport *report);

// capture.c
// Gives each value the key that the report's matching has for it.
void take_keys(Checker *c);
// With the matching that names gave, it does without them, and rejects the capture at once if that
// is plainly no better.
void take_capture(Checker *c, const TensorSet *capture, const Matching *by_names);
// Whether its findings could come from names that mean other values in another export.
bool names_may_mislead(const CheckReport *report);
// Whether a check without names covers as much of the graph, and finds no fault.
bool names_did_mislead(const CheckReport *with, const CheckReport *without);
// Notes each output of the graph that the capture lacks.
void require_outputs(Checker *c);
// A complex value is judged by its two parts.
const Data *captured_as_pairs(Checker *c, const Data *data);
// Empties a report whose verdicts show the capture to be of another model or other weights.
void reject_after_judging(Checker *c, const TensorSet *capture);

// settings.c
// What holds for every node.
Rules rules_for(const Model *model, const TensorSet *capture, Precision precision);
// Adds what the capture's settings allow each node, once the keys are taken.
void follow_settings(Checker *c);

// autocast.c
// Fills in the dtypes.
void follow_autocast(Checker *c, NodeRules *by_value);
// Whether it is one of those that autocast narrows, in either dialect.
bool is_narrowed_by_autocast(const Node *node);

// span.c
// Has `frame` go on from the captured elements of `value`.
void bind_captured(const Checker *c, Frame *frame, const Value *value);
// Has the replay frame hold the captured values that the span starts from.
void span_bind_sources(Checker *c, Span *span);
// The caller frees it.
Span span_find(Checker *c, const Value *value, bool through_excused);
void span_free(Span *span);
// Has its trials be of a sample around the finding's worst element. False if it is too small for
// that, or is sampled already.
bool span_narrow(Span *span, const Judgement *finding, SampleSize size);
// Undoes that, and returns `result`.
bool span_widen(Span *span, bool result);
// Whether `test` is false even of the sample, so that the whole need not be computed for it.
#define REFUTED_BY_SAMPLE(span, finding, test) \
    (span_narrow(span, finding, SAMPLE_TO_REFUTE) && !span_widen(span, test))
// Whether some element of a large value fails under these rules, as a sample is enough to show.
bool sample_fails(Checker *c, Span *span, const Judgement *finding, Rules rules);
bool span_has_product(const Span *span);
void span_forget_leeway(Span *span);
// Gives `slot` the span's value under these rules; or nothing, if it cannot be computed or has
// another shape than was captured.
void span_compute(Checker *c, Span *span, Rules rules, Held **slot);
// Computes the span, and holds nothing afterwards. False if it cannot be computed.
bool span_observe(Checker *c, Span *span, Rules rules, Observations *seen);
// Each of these must be followed by trial_end, before the next.
void trial_begin(Trial *trial, const Checker *c, Frame *frame, const Value *value);
void trial_replay(Trial *trial, Checker *c, Span *span, Rules rules);
void trial_end(Trial *trial, Checker *c, const Span *replayed);
// Computes the value and its budget, and holds the capture against them. Returns `done`.
bool trial_score(Trial *trial);
// Scores it, and says whether it passes. Of a sample, whether the whole still may.
bool trial_clears(Trial *trial);
bool is_close_call(const Score *score);
// Whether the capture is beyond the budget, in one element or in all of them together.
bool trial_fails(const Trial *trial);
double trial_resolution(const Trial *trial);
// All of the exact value, on the host. False if it cannot be had.
bool trial_fetch(Trial *trial, View *exact);
// The sum of all elements of `x`, in the trial's record.
double trial_total(Trial *trial, Expr *x);

// queue.c
// The node's one operand that is not a constant, if it is captured and has that shape.
const View *sole_input(const Checker *c, const Value *value, const Shape *shape);

// non_finite.c
// Fills in that part of the leeway. False if no NaN or infinity can account for `score`.
bool follow_non_finite(Checker *c, Span *span, const Score *score);
// If `value` is one of the substitution's sources, changes what `frame` holds of it.
void substitute_non_finite(const Checker *c, Frame *frame, const Substitution *substitution,
                           const Value *value);
void allow_non_finite(Trial *trial, const Leeway *leeway);
Cause cause_of_hidden_nan(void);

// shared_error.c
// Whether the span passes with errors that many terms share; they are then in its leeway.
// Any further terms that it needs as well are added to `rules`.
bool clears_with_shared_error(Checker *c, Span *span, const Judgement *finding, Rules *rules);
void allow_shared_error(Trial *trial, const Leeway *leeway);

// terms.c
// Those of the engine that the capture names, that the budget has from the start.
unsigned terms_of_engine(const Model *model, const TensorSet *capture);
// Whether the span passes with further terms that its error bears out. They are then added to
// `rules`.
bool clears_with_terms(Checker *c, Span *span, const Judgement *finding, Rules *rules);
// Lists them in the judgement.
void note_terms(Checker *c, Judgement *judgement, unsigned terms);
// Whether the error is that of a term which is a weakness; or, without `only_weaknesses`, within
// what another term allows, though it does not look like that term's.
bool explain_by_term(Checker *c, Span *span, Judgement *judgement, bool only_weaknesses);

// harm.c: whether the capture shows that an overflow in the span changes no output.
bool overflow_is_harmless(Checker *c, const Span *span);

// dtypes.c
void find_fixed_types(Checker *c);
// Makes a finding of a value whose elements have been judged, if its dtype is wrong.
void judge_dtype(Checker *c, Judgement *j);

// ties.c
void ties_start(Checker *c);
// Has the walk execute the node, with one answer at each tie.
Outcome execute_with_ties(Checker *c, const Node *node, Error *error);
bool span_may_have_tie(const Checker *c, const Span *span);
// As trial_replay, but with the answers at the span's ties that give the capture, if any do.
void trial_with_ties(Trial *trial, Checker *c, Span *span, Rules rules);

// why.c
// The one that fits within the declared budget, if any does. It is sought on the host.
Cause cause_in_span(Checker *c, Span *span, const Judgement *finding);
// Gives it a cause if one fits, and the verdict that goes with that.
void explain_wrong(Checker *c, Span *span, Judgement *judgement);
// These two are for a value that is within its budget. The first costs nothing.
bool may_be_biased(const Checker *c, const Judgement *judgement);
void judge_bias(Checker *c, Span *span, Judgement *judgement);

// portray.c: likewise.
void portray_finding(Checker *c, Judgement *j);

// drift.c. Each takes the nodes that the walk does, and in its order.
void drift_start(Checker *c);
void drift_follow(Checker *c, const Node *node);
double drift_of(Checker *c, const Value *value);

// range.c
void find_masks(Checker *c);
// Whether the capture is what a correct kernel gives when values do not fit their dtype.
bool explain_by_range(Checker *c, Span *span, Judgement *judgement);
// Takes each node before the walk does. An excused overflow is a finding after all if it helps to
// empty a row of the softmax that it reaches.
void follow_excused_overflow(Checker *c, const Node *node);

// poles.c

// Whether all that fails is a NaN or an infinity that the span's own roundings lead to.
bool explain_by_pole(Checker *c, Span *span, Judgement *judgement);

// weak_totals.c

typedef enum Agreement { AGREES_NOT, AGREES_NEARLY, AGREES_FULLY } Agreement;

// How far the capture is what totals give that are kept in a 16-bit dtype.
Agreement explain_by_weak_totals(Checker *c, Span *span, Judgement *judgement);

// precision.c
Rules rules_at_precision(Rules rules, Precision precision);
// Whether the error is the noise of arithmetic in a narrower dtype; or with some number of bits.
bool explain_by_precision(Checker *c, Span *span, Judgement *judgement);
bool explain_by_effective_bits(Checker *c, Span *span, Judgement *judgement);
