// Opening a model, whose kind is told by its content, and saving one.
#pragma once

#include "ir/graph.h"

// Reads, labels and verifies it. The caller calls model_free. NULL on an error, which names the
// file. A weight whose file is missing or changed is no error here: it is absent, with the reason.
Model *model_load(const char *path, Error *error);
// The same without verifying it, and with a stand-in for each use that leads nowhere or in a
// circle.
Model *model_load_leniently(const char *path, Error *error);
// As ONNX if the name ends in .onnx, and otherwise as IR text. Another format's name is refused.
bool model_save(Model *model, const char *path, Error *error);

// Fails if a text's weights have been replaced in their file. For what writes the model out again.
bool model_require_unchanged_weights(const Model *model, Error *error);
// Fails if its nodes lack arguments, as an AutoDeploy dump's do. For what reasons about operators.
bool model_require_arguments(const Model *model, Error *error);
// Fails for that too, and if a weight's file is missing. For the commands that compute.
bool model_require_weight_files(const Model *model, Error *error);
