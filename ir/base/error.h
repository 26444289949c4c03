// Errors are sticky: the first cause is kept, so a caller may check once after several steps.
#pragma once

#include "ir/base/arena.h"

// What a caller may act on. It never reads the text for that.
typedef enum ErrorKind {
    ERROR_INVALID,     // the input is at fault, or the machine
    ERROR_UNSUPPORTED, // irlens lacks something, or is at one of its limits
    ERROR_UNDETERMINED // there is no one answer, or what would decide it is not at hand
} ErrorKind;

// Zero-initialise one to make it. The text may quote a model, so escape it before showing it.
typedef struct Error {
    bool failed;
    ErrorKind kind;
    char text[1024];
} Error;

// Where work that goes on reports what the user should still know. A zeroed one drops it.
typedef struct Warnings {
    void (*report)(void *context, const char *text);
    void *context;
} Warnings;

PRINTF_LIKE(3, 4) void error_set_as(Error *error, ErrorKind kind, const char *format, ...);
#define error_set(error, ...) error_set_as(error, ERROR_INVALID, __VA_ARGS__)
// Puts "place: " before the text of an error that has failed.
PRINTF_LIKE(2, 3) void error_locate(Error *error, const char *format, ...);
PRINTF_LIKE(2, 3) void warn(const Warnings *warnings, const char *format, ...);

// For `return FAIL(error, ...)` in a function that returns whether it succeeded.
#define FAIL(...) (error_set(__VA_ARGS__), false)
#define FAIL_AS(...) (error_set_as(__VA_ARGS__), false)
#define FAIL_AT(...) (error_locate(__VA_ARGS__), false)
