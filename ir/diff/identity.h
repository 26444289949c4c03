// Whether a model is the one that a capture was made of.
//
// A capture's metadata names its model's file, and holds digests of it: one of each weight, one of
// the graph, and one of the whole file. So a model may be copied, touched, or exported again with
// other doc strings, and is still known. An eager capture has no file to take digests of, and holds
// the sums of a few weights in their place.
#pragma once

#include "ir/tensorio/capture_keys.h"
#include "ir/tensorio/tensor_steps.h"

#define SUMS_KEY "irlens.sums"

// One line of JSON. It reads every weight. `file` is the model's, or NULL for results that name
// none, and then a model and its text give the same.
const char *model_digests(Arena *arena, const Model *model, const char *file);
// The file that a capture says it is of, or NULL.
const char *graph_named_by(Arena *arena, const TensorSteps *capture);
// Fails if the model has been replaced since, as every finding would then blame a healthy kernel.
// Another file than the one named may be any rewrite of the graph, but not the same graph with
// other weights. A model that `is_rewritten` since it was loaded counts as another file.
bool require_captured_model(const TensorSteps *capture, const Model *model, bool is_rewritten,
                            int threads, Error *error);
// The same for an eager capture, once it has been judged. A port may keep a weight's name and yet
// fold a gain into it, or give it to another layer. So a sum does not count against a weight that
// `is_confirmed`, by its id, through a value that was computed from it and passed.
bool require_captured_checkpoint(const TensorSteps *capture, const Model *model,
                                 const bool *is_confirmed, Error *error);
