// For a pass that replaces the whole model: what stayed the same should also look the same.
#pragma once

#include "passes/pass.h"

// Gives the run's model the labels, modules and stored tensors that it shares with `before`, whose
// values have other ids, and notes what changed.
void pass_inherit(PassRun *run, Model *before);
