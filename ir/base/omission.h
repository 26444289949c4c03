// What a result lacks, by name. A result with an omission is incomplete, however well the rest of
// it went, so whatever skips a part of its work notes one and does not merely warn.
#pragma once

#include "ir/base/arena.h"

typedef struct Omission {
    const char *name;   // of an output, a file, a step or a rule, as the user knows it
    const char *reason; // a clause that speaks of "it". A report groups those that share one.
} Omission;

typedef VEC(Omission) Omissions;

// Copies both strings into `arena`.
static inline void omit(Arena *arena, Omissions *omissions, const char *name, const char *reason)
{
    Omission omission = {arena_string(arena, name), arena_string(arena, reason)};
    PUSH(arena, *omissions, omission);
}

static inline void omit_all(Arena *arena, Omissions *omissions, const Omissions *more)
{
    EACH (omission, *more)
        omit(arena, omissions, omission->name, omission->reason);
}
