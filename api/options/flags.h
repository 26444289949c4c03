// The tables of options, by which both the program's flags and the library's irlens_set are read.
// A row says how to read one value into its field of an Invocation, and a command takes the rows
// that it names. So a new option is one row, and reaches the help, the man page and the library.
#pragma once

#include "api/invocation.h"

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

// By its name, with the dashes. NULL if there is none.
const Flag *find_flag(const char *name);
bool command_takes(const Command *command, const char *flag);
// `value` must last as long as the invocation, and is NULL for a flag that takes none.
bool flag_set(Invocation *call, const Flag *flag, const char *value);
// Keeps a flag and its values, as they were given, for the commands that a report suggests.
void note_question(Invocation *call, const char *const *words, const char *const *end);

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
