// The reader of PyTorch's serialised ExportedProgram: a .pt2 archive, or the JSON from one.
//
// It functionalises. A write in place makes a new version of its tensor, which later readers use,
// so that in the IR nothing aliases.
#pragma once

#include "ir/graph.h"

// Each fills an empty model from `file`, which is mapped for as long as the model lasts.
bool fx_read_archive(Model *model, Bytes file, Error *error);
bool fx_read_json(Model *model, Bytes file, Error *error);

// Whether `op` is an overload of one of these ATen operators, which have spaces between them.
bool fx_is_one_of(const char *op, const char *names);
