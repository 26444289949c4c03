// Finding the hypothesis, the node and the parameter under which the capture fits.
#pragma once

#include "judge/explain/explainer.h"

// Among the hypotheses about what a kernel computes.
Cause search_lowerings(Arena *arena, Explainer *ex, CauseMemory *memory);
// Among those about what befell the result of a node inside the span.
// A scale can mimic many another cause, and so is left out of a search for a rival.
Cause search_results(Arena *arena, Explainer *ex, CauseMemory *memory, bool seeks_rival);
// Among the subtle ones, for a value that is within its budget.
Cause search_biases(Arena *arena, Explainer *ex);

// fit.c. Each sets the experiment's number, and returns its distance.
double fit_number(Explainer *ex, Experiment *experiment);
double fit_count(Explainer *ex, Experiment *experiment);
// Of the experiment as it stands.
double distance_of(Explainer *ex, Experiment *experiment);
