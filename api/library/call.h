// One call into the library, kept apart from the state of the process that makes it.
#pragma once

#include "api/irlens.h"
#include "api/options/flags.h"

typedef struct Option {
    const Flag *flag;
    const char *value; // NULL for a switch that is on
} Option;

// In the order in which they were given. A zeroed one has the defaults.
typedef struct Options {
    Arena arena;
    VEC(Option) given;
} Options;

struct irlens_context {
    Options options;
    Text warnings, error;
    const char *breakdown; // stands for the error, when the call could not even write one
};

typedef ExitCode (*Work)(Invocation *call, void *arguments);

// `work` gets an invocation with those of the context's options that `command` takes, or with none
// if that is NULL. If memory runs out, it is left where it stands, and the status is IRLENS_ERROR.
irlens_status call_run(irlens_context *context, const Command *command, Work work, void *arguments);
// Fails if the argument of that name is NULL.
bool call_needs(Invocation *call, const void *argument, const char *name);

static inline ExitCode clean_if(bool done)
{
    return done ? EXIT_CLEAN : EXIT_ERROR;
}
