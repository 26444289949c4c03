// The walks that one check may make over a capture.
#pragma once

#include "judge/check/check.h"

// check.c: model_check, but for what writes.c adds.
void check_as_it_stands(Model *model, const TensorSet *capture, const Backend *backend,
                        CheckOptions options, CheckReport *report);
// Judges the keys that the report's matching has by value, and nothing else of a capture.
void check_matched(Model *model, const TensorSet *capture, const Backend *backend,
                   CheckOptions options, CheckReport *report);

// undisturbed.c: adds to the report of the recorded run.
void judge_undisturbed(Model *model, const TensorSet *capture, const Backend *backend,
                       CheckOptions options, CheckReport *report);
