// Finding the hypothesis, the node and the parameter under which the capture fits.
#pragma once

#include "judge/explain/lab.h"

// Among the hypotheses about what a kernel computes.
Cause search_lowerings(Arena *arena, Lab *lab, Detective *detective);
// Among those about what befell the result of a node inside the span.
// A scale can mimic many another cause, and so is left out of a search for a rival.
Cause search_results(Arena *arena, Lab *lab, Detective *detective, bool seeks_rival);
// Among the subtle ones, for a value that is within its budget.
Cause search_biases(Arena *arena, Lab *lab);

// fit.c. Each sets the experiment's number, and returns its distance.
double fit_number(Lab *lab, Experiment *experiment);
double fit_count(Lab *lab, Experiment *experiment);
// Of the experiment as it stands.
double distance_of(Lab *lab, Experiment *experiment);
