// One call into the library, kept apart from the state of the process that makes it.
#pragma once

#include "api/irlens.h"
#include "report/outcome.h"

// A zeroed one has the defaults.
typedef struct Options {
    int64_t threads;
    Precision precision;
    bool allow_partial, numeric;
    Text map, dump_dir;
} Options;

struct irlens_context {
    Options options;
    Text warnings, error;
    const char *breakdown; // stands for the error, when the call could not even write one
};

typedef struct Call {
    Arena arena; // freed at the end, even if memory has run out, so defer to it what must go
    Options *options;
    Warnings warnings;
    Error error;
    Backend cpu;
} Call;

typedef ExitCode (*Work)(Call *call, void *arguments);

// If memory runs out, `work` is left where it stands, and the status is IRLENS_ERROR.
irlens_status call_run(irlens_context *context, Work work, void *arguments);
// Fails if the argument of that name is NULL.
bool call_needs(Call *call, const void *argument, const char *name);

static inline ExitCode clean_if(bool done)
{
    return done ? EXIT_CLEAN : EXIT_ERROR;
}

// A zeroed object that `release` is called on when the call ends.
void *call_own(Call *call, size_t size, void (*release)(void *));
