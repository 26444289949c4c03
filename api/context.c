#include "api/call.h"
#include "runtime/cpu/cpu.h"

#include <stdlib.h>

typedef struct Setting {
    const char *name, *value;
} Setting;

const char *irlens_version(void)
{
    return IRLENS_VERSION;
}

irlens_context *irlens_context_new(void)
{
    return calloc(1, sizeof(irlens_context));
}

void irlens_context_free(irlens_context *context)
{
    if (!context)
        return;
    text_free(&context->options.map);
    text_free(&context->options.dump_dir);
    text_free(&context->warnings);
    text_free(&context->error);
    free(context);
}

const char *irlens_error(const irlens_context *context)
{
    return !context               ? "the context is NULL"
           : context->breakdown   ? context->breakdown
           : context->error.chars ? context->error.chars
                                  : "";
}

const char *irlens_warnings(const irlens_context *context)
{
    return context && context->warnings.chars ? context->warnings.chars : "";
}

// Each of these takes NULL for the default, and leaves the option as it was if it fails.

static bool set_threads(int64_t *option, const char *value, Error *error)
{
    int64_t count = 0;
    if (value && (!parse_int(value, &count) || count < 0 || count > MAX_THREADS))
        return FAIL(error, "'%s' is not a whole number from 0 to %d", value, MAX_THREADS);
    *option = count;
    return true;
}

static bool set_switch(bool *option, const char *value, Error *error)
{
    if (value && !same(value, "true") && !same(value, "false"))
        return FAIL(error, "'%s' is not one of: true false", value);
    *option = same(value, "true");
    return true;
}

static bool set_precision(Precision *option, const char *value, Error *error)
{
    if (value)
        return precision_parse(value, option, error);
    *option = PRECISION_DECLARED;
    return true;
}

static bool set_path(Text *option, const char *value, Error *error)
{
    if (same(value, ""))
        return FAIL(error, "its value is empty");
    Text path = {0};
    if (value)
        text_add(&path, value);
    text_free(option);
    *option = path;
    return true;
}

static bool set_option(Options *options, const char *name, const char *value, Error *error)
{
    return same(name, "threads")         ? set_threads(&options->threads, value, error)
           : same(name, "allow-partial") ? set_switch(&options->allow_partial, value, error)
           : same(name, "numeric")       ? set_switch(&options->numeric, value, error)
           : same(name, "precision")     ? set_precision(&options->precision, value, error)
           : same(name, "map")           ? set_path(&options->map, value, error)
           : same(name, "dump-dir")      ? set_path(&options->dump_dir, value, error)
                                         : FAIL(error, "there is no such option");
}

static ExitCode set(Call *call, void *arguments)
{
    const Setting *s = arguments;
    return clean_if(call_needs(call, s->name, "name") &&
                    (set_option(call->options, s->name, s->value, &call->error) ||
                     FAIL_AT(&call->error, "%s", s->name)));
}

irlens_status irlens_set(irlens_context *context, const char *name, const char *value)
{
    return call_run(context, set, &(Setting){name, value});
}
