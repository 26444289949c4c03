// Renames tensors by the rules in a file: a JSON object, or lines of `FROM -> TO`. Each `*` of a
// FROM matches any text, which fills the `*` in the same place of its TO.
#pragma once

#include "ir/base/error.h"
#include "ir/base/map.h"
#include "ir/base/omission.h"

typedef struct NameRule {
    const char *from, *to;
    size_t place; // among the map's rules
    size_t line;  // in its file; 0 if that is JSON
} NameRule;

// A zeroed one renames nothing.
typedef struct NameMap {
    const char *path;
    VEC(const NameRule *) rules;    // in the file's order
    VEC(const NameRule *) patterns; // those with a `*`
    Map by_source;
} NameMap;

// The rules live in `arena`.
bool name_map_load(Arena *arena, const char *path, NameMap *map, Error *error);
// The rule for just that name, or else the first pattern that matches; or else NULL.
const NameRule *name_map_rule_for(const NameMap *map, const char *name);
// By that rule, or else `name` itself.
const char *name_map_apply(Arena *arena, const NameMap *map, const char *name);
// `to`, with its stars filled by what those of `from` match in `name`. NULL if they do not match.
const char *name_rewrite(Arena *arena, const char *from, const char *to, const char *name);
size_t count_stars(const char *pattern);
// A rule that paired nothing was meant for a tensor that has not been judged as the user wished.
// `paired` has the names, as they were before renaming, that found what they were renamed to.
void name_map_omit_unused(Arena *arena, const NameMap *map, const Map *paired,
                          Omissions *omissions);
