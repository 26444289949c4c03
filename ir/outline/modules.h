// The tree of modules that a main graph's nodes come from.
#pragma once

#include "ir/graph.h"

enum { MAX_MODULE_DEPTH = 32 }; // the rest of a longer path is one name

typedef struct Module {
    const char *name;       // the last part of its path
    const char *class_name; // empty if unknown
    struct Module *parent;
    int depth;
    VEC(struct Module *) children; // in the order that they first run
    VEC(size_t) nodes;             // the places of its own; the root has those of no module too
    int64_t node_count;            // with those below it
    // The elements of the weights that only it and the modules below it use.
    int64_t parameters;
} Module;

Module *module_tree(Arena *arena, const Model *model);
