// The blame stage. It takes the measurements in execution order, and gives each a verdict in the
// report: a pass, a finding, or the echo of an earlier finding. It computes a span again only if a
// measurement fails or is in doubt. What it learns of a value stays in its Blame, for those that
// are computed from it.
#pragma once

#include "judge/score/queue.h"

// blame.c
// Takes each node before its measurements, and hands on the findings that reach its operands.
void blame_follow(Checker *c, const Node *node);
Onward blame_value(Checker *c, const Measurement *measurement);

// verdict.c
Judgement judge_value(Checker *c, const Measurement *measurement);

// dtypes.c
void find_fixed_types(Checker *c);
// Makes a finding of a value whose elements have been judged, if its dtype is wrong.
void judge_dtype(Checker *c, Judgement *j);

// inheritance.c
// Takes each judgement. One that passes speaks for the values in its span too.
void vouch_for_span(Checker *c, const Judgement *j);
// These are for a value that fails. A finding that may lie in its span, or NULL.
const Value *earlier_finding(const Checker *c, const Span *span, const Judgement *j);
// The same, unless the evidence tells them apart. It may then have been given its own cause.
const Value *finding_that_accounts_for(Checker *c, Span *span, Judgement *j);

// echo.c
enum { MOST_ELEMENTS_FOR_AN_ECHO = 1 << 18 }; // it computes whole tensors, on the host

// What two spans have in common where they part. Solving for one of several would put all of the
// error on that. A cast is so seldom at fault that an error of a fitting size is no evidence.
typedef enum Sharing { SHARES_ONE, SHARES_SEVERAL, SHARES_A_CAST } Sharing;

// A span, and the score with which some of its elements have failed.
typedef struct Failure {
    Span *span;
    const Score *score;
} Failure;

// Whether both may come of one fault, in `shared` or before it.
bool is_echo(Checker *c, Failure earlier, Failure later, const Value *shared, Sharing sharing);
