// The tensors of a file or a folder: a set for each step or iteration. Most have one.
#pragma once

#include "ir/graph.h"
#include "ir/tensorio/tensor_set.h"

// In a set's metadata: what ir/diff/identity.h knows its model by. Each format that we write has
// it.
#define DIGESTS_KEY "irlens.digests"

enum { FIRST_STEP = -1 };

// What a file may leave unsaid. A zeroed one says nothing.
typedef struct TensorHints {
    Map dtypes, shapes; // a DType and a Shape by a tensor's name, or by "" for any other
    const Graph *graph; // gives the types that those do not
    bool are_inputs;    // a lone tensor without a name is then the graph's only input
    const char *runner; // of Polygraphy's: its place, or how its name starts
    bool has_step;      // of a series, only `step` is wanted
    int64_t step;       // its number, or FIRST_STEP
    bool keeps_blocks;  // a quantised tensor is absent until it is given to data_dequantised
} TensorHints;

// Zero-initialise one to make it. It owns the sets, and the files that they view.
typedef struct TensorSteps {
    Arena arena;
    const char *path;
    VEC(TensorSet *) sets;
    VEC(const char *) files;
    bool is_series;      // the steps are numbered, though there may be only one
    Omissions omissions; // those that are of no one step
} TensorSteps;

// There is then at least one step. The caller frees `steps` whatever the result.
bool tensor_steps_load(TensorSteps *steps, const char *path, const TensorHints *hints,
                       Error *error);
// For a user's tensors, once loaded: warns of what was left unread, and gives the names of `graph`,
// which may be NULL, to those that have only a place.
bool tensor_steps_settle(TensorSteps *steps, const Graph *graph, const Warnings *warnings,
                         Error *error);
void tensor_steps_free(TensorSteps *steps);
// Adds an empty step, with the next number.
TensorSet *tensor_steps_add(TensorSteps *steps);
// Moves a lone step, and all that it views, into an empty `set`. Fails if there are several.
bool tensor_set_adopt(TensorSet *set, TensorSteps *steps, Error *error);
// Adds those of the whole and of each step, for a report that has one list.
void tensor_steps_list_omissions(const TensorSteps *steps, Arena *arena, Omissions *omissions);
// Whether `path` is one of the files that they were loaded from.
bool tensor_steps_read(const TensorSteps *steps, const char *path);

// How many steps a file of this name can be given: 0 if its extension is of no format that is
// written.
size_t tensor_file_capacity(const char *path);
bool tensor_steps_save(const TensorSteps *steps, const char *path, Error *error);
