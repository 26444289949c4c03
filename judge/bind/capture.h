// The bind stage, as the walk sees it. It gives each value of the graph its key, and says when a
// capture is not of this model at all.
#pragma once

#include "judge/check/checker.h"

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
