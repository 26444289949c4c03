// The tables of flags. A command takes those that its row names.
#pragma once

#include "cli/cli.h"

#include <stddef.h>

typedef struct Flag {
    const char *name;
    const char *placeholder; // NULL if it takes no value, and ending in ... if it takes several
    const char *help;
    bool (*set)(Invocation *call, void *field, const char *value);
    size_t field;
} Flag;

typedef VEC(const Flag *) Flags;

#define FIELD(name) offsetof(Invocation, name)

// Each ends with a row that has no name.
extern const Flag COMPARE_FLAGS[], PICTURE_FLAGS[], QUANT_FLAGS[], TENSOR_FLAGS[];

// Those that `command` takes, in the order of its help.
Flags flags_of(Arena *arena, const Command *command);
bool flag_is_shared(const Flag *flag);
const char *flag_help(Arena *arena, const Command *command, const Flag *flag);

bool set_true(Invocation *call, void *field, const char *value);
bool set_string(Invocation *call, void *field, const char *value);
bool add_string(Invocation *call, void *field, const char *value);
bool set_count(Invocation *call, void *field, const char *value);
// Sets `*field` to the place of `value` among `choices`, which have spaces between.
bool choose(Invocation *call, int *field, const char *value, const char *choices);
