// Formatting errors and warnings. Their text has a fixed size and is cut short to fit, so reporting
// a failure allocates nothing.
#include "ir/base/error.h"

#include <stdarg.h>
#include <stdio.h>

void error_set_as(Error *error, ErrorKind kind, const char *format, ...)
{
    if (error->failed)
        return;
    error->failed = true;
    error->kind = kind;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->text, sizeof error->text, format, arguments);
    va_end(arguments);
}

void error_locate(Error *error, const char *format, ...)
{
    if (!error->failed)
        return;
    char place[sizeof error->text / 2]; // a long name must not push the cause out
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(place, sizeof place, format, arguments);
    va_end(arguments);

    Error located = {0};
    error_set_as(&located, error->kind, "%s: %s", place, error->text);
    *error = located;
}

void warn(const Warnings *warnings, const char *format, ...)
{
    if (!warnings || !warnings->report)
        return;
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    warnings->report(warnings->context, text);
}
