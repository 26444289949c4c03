// The blame stage. It takes the measurements in execution order, and gives each a verdict in the
// report: a pass, a finding, or the echo of an earlier finding. It computes a span again only if a
// measurement fails or is in doubt. What it learns of a value stays in its standing, for those that
// are computed from it.
#pragma once

#include "judge/score/queue.h"

// blame.c
// Takes each node before its measurements, and hands on the findings that reach its operands.
void blame_follow(Checker *c, const Node *node);
Onward blame_value(Checker *c, const Measurement *measurement);

// verdict.c
Judgement judge_value(Checker *c, const Measurement *measurement);

// inheritance.c
// Takes each judgement. One that passes speaks for the values in its span too.
void vouch_for_span(Checker *c, const Judgement *j);
// These are for a value that fails. A finding that may lie in its span, or NULL.
const Value *earlier_finding(const Checker *c, const Span *span, const Judgement *j);
// The same, unless their causes tell them apart. It may then have been given its own.
const Value *finding_that_accounts_for(Checker *c, Span *span, Judgement *j);
