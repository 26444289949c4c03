// An option that chooses part of a model: globs with commas between, where {a,b} is either.
#pragma once

#include "passes/pass.h"

// A glob that names a module also names all that is in it.
typedef struct Glob {
    const char *itself, *within;
} Glob;

typedef VEC(Glob) Globs;

// They last as long as the run. An empty option gives none.
bool globs_parse(PassRun *run, const PassOption *option, Globs *globs);
bool globs_match(const Globs *globs, const char *name);
// By its module, its operator or the label of its result, which it must have.
bool globs_match_node(const Globs *globs, const Node *node);
