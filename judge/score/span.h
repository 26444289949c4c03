// Spans, and trials of them. A span is what lies between a captured value and the captured values
// that it is computed from. A trial holds the span's exact value, with a budget, against the
// capture.
//
// The walk tries each value once, with the cheap terms of the budget. For one that fails, the later
// stages replay its span under other rules. They share one frame for that, so only one replay is
// open at a time, and it holds nothing once its trial has ended.
#pragma once

#include "judge/check/checker.h"
#include "judge/score/evaluator.h"
#include "runtime/tensor/rerun.h"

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
    bool is_from_finding; // they come from a finding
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
// Gives `slot` the span's value, or its sample, under these rules; or nothing, if it cannot be
// computed or has another shape than was captured.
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
