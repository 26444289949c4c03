// Errors are sticky: the first cause is kept, so a caller may check once after several steps.
#pragma once

#include "ir/base/arena.h"

// Zero-initialise one to make it. The text may quote a model, so escape it before showing it.
typedef struct Error {
    bool failed;
    char text[1024];
} Error;

// Where work that goes on reports what the user should still know. A zeroed one drops it.
typedef struct Warnings {
    void (*report)(void *context, const char *text);
    void *context;
} Warnings;

PRINTF_LIKE(2, 3) void error_set(Error *error, const char *format, ...);
// Puts "place: " before the text of an error that has failed.
PRINTF_LIKE(2, 3) void error_locate(Error *error, const char *format, ...);
PRINTF_LIKE(2, 3) void warn(const Warnings *warnings, const char *format, ...);

// For `return FAIL(error, ...)` in a function that returns whether it succeeded.
#define FAIL(...) (error_set(__VA_ARGS__), false)
#define FAIL_AT(...) (error_locate(__VA_ARGS__), false)
