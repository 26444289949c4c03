// What a correct kernel may do beyond rounding its result: what the capture's settings allow every
// node, and the further allowances that are tried, one by one, on a span that has failed.
#pragma once

#include "judge/score/settings.h"
#include "judge/score/span.h"

enum { TF32_BITS = 11 }; // as many as f16 has

// settings.c
Rules rules_at_precision(Rules rules, Precision precision);
// Adds to its rules what the capture's settings allow each node.
void follow_settings(Replayer *replayer, const Settings *settings);

// autocast.c
// Fills in the dtypes.
void follow_autocast(Replayer *replayer, const Settings *settings, NodeRules *by_value);

// ties.c
bool span_may_have_tie(const Span *span);
// As trial_replay, but with the answers at the span's ties that give the capture, if any do.
void trial_with_ties(Trial *trial, Span *span, Rules rules);

// non_finite.c
// Fills in that part of the leeway. False if no NaN or infinity can account for the finding.
bool follow_non_finite(Span *span, const Judgement *finding);
// If `value` is a source of the span's substitution, changes what the replay holds of it.
void substitute_non_finite(const Span *span, const Value *value);
void allow_non_finite(Trial *trial, const Leeway *leeway);

// shared_error.c
// Whether the span passes with errors that many terms share; they are then in its leeway.
// Any further terms that it needs as well are added to `rules`.
bool clears_with_shared_error(Span *span, const Judgement *finding, Rules *rules);
void allow_shared_error(Trial *trial, const Leeway *leeway);

// terms.c
// What holds for every node, with the terms of the engine that the capture names.
Rules rules_for(const Model *model, const TensorSet *capture, Precision precision);
// Whether the span passes with further terms that its error bears out. They are then added to
// `rules`.
bool clears_with_terms(Span *span, const Judgement *finding, Rules *rules);
// Lists them in the judgement.
void note_terms(Arena *arena, Judgement *judgement, unsigned terms);
// Names a term that is a weakness, if the error is that one's; or, without `only_weaknesses`,
// another term that allows the error, though it does not look like that term's.
Cause cause_from_terms(Span *span, const Judgement *finding, bool only_weaknesses);
