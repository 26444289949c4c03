// Opening a model, whose kind is told by its content.
#pragma once

#include "ir/graph.h"

// Reads, labels and verifies it. The caller calls model_free. NULL on an error, which names the
// file. A weight whose file is missing is no error here: it is absent, with the reason.
Model *model_load(const char *path, Error *error);

// Fails if a weight's file is missing. For the commands that compute.
bool model_require_weight_files(const Model *model, Error *error);
