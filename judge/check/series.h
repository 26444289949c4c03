// What only all of a capture's steps together can show.
#pragma once

#include "ir/tensorio/tensor_steps.h"
#include "judge/check/check.h"

// `reports` has one for each step, as model_check made it with `options`. They get the judgements
// of what each step carries over, and the first gets the omissions of the whole. False if the
// capture's metadata is malformed.
bool check_series(const Model *model, const TensorSteps *steps, CheckOptions options,
                  CheckReport *reports, Error *error);
