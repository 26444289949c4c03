// Finding the hypothesis, the node and the parameter under which the capture fits.
#pragma once

#include "judge/explain/explainer.h"

// Among the hypotheses about what a kernel computes, and with `derives` then among the span's own
// constants and mutations.
Cause search_span(Arena *arena, Explainer *ex, CauseMemory *memory, bool derives);
// Among those about what befell the result of a node inside the span.
Cause search_results(Arena *arena, Explainer *ex, CauseMemory *memory);
// Among the subtle ones, for a value that is within its budget: by its bits, or by its errors'
// lean.
Cause search_biases(Arena *arena, Explainer *ex);
Cause search_leans(Arena *arena, Explainer *ex, bool allows_factor);

// fit.c. Each sets the experiment's number, and returns its distance.
double fit_number(Explainer *ex, Experiment *experiment);
double fit_count(Explainer *ex, Experiment *experiment);
double fit_whole(Explainer *ex, Experiment *experiment);
// Of the experiment as it stands.
double distance_of(Explainer *ex, Experiment *experiment);

// subtle.c. Sets the number, if the errors lean towards another than the graph's beyond chance.
bool fit_subtly(Explainer *ex, Experiment *experiment, bool allows_factor);
