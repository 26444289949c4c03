// What a correct kernel may do beyond rounding its result: what the capture's settings allow every
// node, and the further allowances that are tried, one by one, on a span that has failed.
#pragma once

#include "judge/score/span.h"

enum { TF32_BITS = 11 }; // as many as f16 has

// settings.c
Rules rules_at_precision(Rules rules, Precision precision);
// What holds for every node.
Rules rules_for(const Model *model, const TensorSet *capture, Precision precision);
// Adds what the capture's settings allow each node, once the keys are taken.
void follow_settings(Checker *c);

// autocast.c
// Fills in the dtypes.
void follow_autocast(Checker *c, NodeRules *by_value);
// Whether it is one of those that autocast narrows, in either dialect.
bool is_narrowed_by_autocast(const Node *node);

// ties.c
void ties_start(Checker *c);
// Has the walk execute the node, with one answer at each tie.
Outcome execute_with_ties(Checker *c, const Node *node, Error *error);
bool span_may_have_tie(const Checker *c, const Span *span);
// As trial_replay, but with the answers at the span's ties that give the capture, if any do.
void trial_with_ties(Trial *trial, Checker *c, Span *span, Rules rules);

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
