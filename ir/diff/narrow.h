// Narrowing a diff to the changes in a part of the model.
#pragma once

#include "ir/diff/diff.h"

typedef VEC(const char *) PartNames;

// Leaves the changes that touch a module that one of `scopes` matches, as select_scope has it, or
// that make or read a value with one of these names or labels. With neither, it leaves them all.
// Fails if something that is asked for is in neither model.
bool narrow_to_part(GraphDiff *diff, PartNames scopes, PartNames values, Error *error);
