// Narrowing a diff to the changes in a part of the model.
#pragma once

#include "ir/diff/diff.h"

typedef VEC(const char *) PartNames;

// The modules that one of `scopes` matches, as select_scope has it, and the nodes that make or read
// a value with one of these names or labels. With neither, it is the whole.
typedef struct DiffPart {
    PartNames scopes, values;
} DiffPart;

// Leaves the changes that touch the part. It then fails if some of that is in neither model.
bool diff_keep_part(GraphDiff *diff, DiffPart part, Error *error);
