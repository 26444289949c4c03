// What a step of decoding takes over from the step before it: its cache and its positions. Every
// node can be right, given inputs that are not. docs/guides/port.md has their metadata.
#pragma once

#include "ir/tensorio/tensor_steps.h"
#include "judge/check/check.h"

// `reports` has one for each step. Each gets a judgement of every such input, before its others.
// False if the metadata is malformed.
bool check_carried_inputs(const Model *model, const TensorSteps *steps, CheckReport *reports,
                          Error *error);
