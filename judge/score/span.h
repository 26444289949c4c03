// Spans, and trials of them. A span is what lies between a captured value and the captured values
// that it is computed from. A trial holds the span's exact value, with a budget, against the
// capture.
//
// The walk tries each value once, with the cheap terms of the budget. For one that fails, the later
// stages replay its span under other rules. They share one frame for that, so only one replay is
// open at a time, and it holds nothing once its trial has ended.
#pragma once

#include "ir/ancestry.h"
#include "judge/score/evaluator.h"
#include "judge/score/judgement.h"
#include "judge/score/standing.h"
#include "judge/ties/memory.h"
#include "runtime/tensor/rerun.h"

// What all replays of one walk share.
typedef struct Replayer {
    Arena *arena;          // for the texts and lists of judgements
    const Backend *device; // the walk's
    Rules rules;           // that the capture is judged by
    Standing *standings;
    Frame frame; // as a rule on the host. Its arena has the tables.
    Tracer tracer;
    const bool *ties_shown; // by value id
    TieMemory tie_memory;
} Replayer;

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
    Replayer *replayer;
    Rules rules; // the replayer's, which each trial varies
    const Value *value;
    const Standing *standing; // of that
    Nodes nodes;              // in execution order
    Values values;
    const bool *recomputed;   // by value id: it is computed, though it is captured. May be NULL
    bool settles_steps;       // it fails only where a tie is taken as its answers, and not as noise
    bool needs_margin;        // it has passed, and now a close call counts as a failure
    const Value *hides_order; // a finding, without which the order of its ties cannot be told
    Observations seen;        // in its last replay
    Substitution substitution; // for its replays; as a rule of no sources
    Leeway leeway;
    bool is_sampled; // its trials are of these elements alone
    Box sample;
} Span;

// An exact value, with its budget, held against the capture.
typedef struct Trial {
    Eval eval;
    Span *span; // NULL unless it is of a replay
    bool done;
    Expr *exact;
    Expr *variance; // NULL where they must be equal
    Expr *captured;
    Expr *slack;      // how far `exact` was free to move towards the capture; as a rule NULL
    Format stored;    // what the value is taken to be kept in
    bool is_sample;   // as its span is
    int64_t elements; // of the whole value, which decide the threshold
    Score score;
    double slack_square_sum;
} Trial;

// What is left of a trial that has ended.
typedef struct TrialResult {
    bool is_scored;
    bool clears; // it passes. Of a sample: the whole still may
    Score score;
    double resolution, slack_square_sum;
} TrialResult;

static inline Standing *standing_of(const Replayer *replayer, const Value *value)
{
    return &replayer->standings[value->id];
}

// Set the first four of its fields before this. Close its frame to end it.
void replayer_open(Replayer *replayer, Model *model);

// The caller frees it.
Span span_find(Replayer *replayer, const Value *value, const bool *recomputed);
void span_free(Span *span);
// Has the replay frame hold the operand, if the span, which is the context, starts from it.
void span_bind_source(void *context, Value **use);
// Likewise for all of them.
void span_bind_sources(Span *span);
// Has its trials be of a sample around the finding's worst element. False if it is too small for
// that, or is sampled already.
bool span_narrow(Span *span, const Judgement *finding, SampleSize size);
// Undoes that, and returns `result`.
bool span_widen(Span *span, bool result);
// Whether `test` is false even of the sample, so that the whole need not be computed for it.
#define REFUTED_BY_SAMPLE(span, finding, test) \
    (span_narrow(span, finding, SAMPLE_TO_REFUTE) && !span_widen(span, test))
// Whether some element of a large value fails under these rules, as a sample is enough to show.
bool sample_fails(Span *span, const Judgement *finding, Rules rules);
bool span_has_product(const Span *span);
void span_forget_leeway(Span *span);
// Gives `slot` the span's value, or its sample, under these rules; or nothing, if it cannot be
// computed or has another shape than was captured.
void span_compute(Span *span, Rules rules, Held **slot);
// Computes the span for what it has `seen`, and holds nothing afterwards. False if it cannot be
// computed.
bool span_observe(Span *span, Rules rules);
// A whole trial.
TrialResult span_try(Span *span, Rules rules);

// Each of these three must be followed by trial_end or trial_finish, before the next.
void trial_begin(Trial *trial, const Standing *standings, Frame *frame, const Value *value);
// Of the span's value as the replay frame now holds it.
void trial_of_replay(Trial *trial, Span *span);
void trial_replay(Trial *trial, Span *span, Rules rules);
void trial_end(Trial *trial);
// Scores it, and ends it.
TrialResult trial_finish(Trial *trial);
// The exact value with its budget as its noise, for the caller to release; or NULL. Ends the trial.
Held *trial_take_exact(Trial *trial, DType dtype);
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
// Copies the statistics of a trial that has been scored, and finds a witness if it failed.
void record_trial(const Standing *standings, Judgement *j, Trial *trial);
