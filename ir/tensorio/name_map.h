// Renames tensors by the rules in a file: a JSON object, or lines of `FROM -> TO`. Each `*` of a
// FROM matches any text, which fills the `*` in the same place of its TO.
#pragma once

#include "ir/base/error.h"
#include "ir/base/map.h"

typedef struct NameRule {
    const char *from, *to;
} NameRule;

// A zeroed one renames nothing.
typedef struct NameMap {
    Map by_source;          // each rule's TO by its FROM
    VEC(NameRule) patterns; // the rules with a `*`, in the file's order
} NameMap;

// The rules live in `arena`.
bool name_map_load(Arena *arena, const char *path, NameMap *map, Error *error);
// By the rule for just that name, or else by the first pattern that matches; or else `name` itself.
const char *name_map_apply(Arena *arena, const NameMap *map, const char *name);
