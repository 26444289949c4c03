// Renames tensors by the rules in a file: a JSON object, or lines of `FROM -> TO`. Each `*` of a
// FROM matches any text, which fills the `*` in the same place of its TO. A `#` matches any
// whole number, such as a rank's, and fills nothing.
#pragma once

#include "ir/base/error.h"
#include "ir/base/map.h"
#include "ir/base/omission.h"
#include "ir/base/text.h"

enum { MOST_COUNTED_DIGITS = 9 }; // in `{first+step*}`, so that two numbers can be multiplied

typedef struct NameRule {
    const char *from, *to;
    size_t place; // among the map's rules
    size_t line;  // in its file; 0 if that is JSON
} NameRule;

// A zeroed one renames nothing.
typedef struct NameMap {
    const char *path;
    VEC(const NameRule *) rules;    // in the file's order
    VEC(const NameRule *) patterns; // those that must be tried one by one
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
// Whether it must be tried on each name. Any other FROM is one of the spellings of what it matches.
bool needs_trying(const char *pattern);
// Sets `spelling` to `name` itself for a `place` of 0, and then to `name` with a `#` for each of
// its numbers in turn. False after the last.
bool spell_name(Text *spelling, const char *name, size_t place);
// A rule that paired nothing was meant for a tensor that has not been judged as the user wished.
// `paired` has the names, as they were before renaming, that found what they were renamed to.
void name_map_omit_unused(Arena *arena, const NameMap *map, const Map *paired,
                          Omissions *omissions);
