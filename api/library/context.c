// A context keeps its options as they were given, and each call reads them through the table that
// the program's flags use. An option is also read once when it is given, so that a bad value is
// refused there.
#include "api/library/call.h"

#include <stdlib.h>

typedef struct Setting {
    irlens_context *context;
    const char *name, *value;
    bool replaces; // the option's earlier values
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
    arena_free(&context->options.arena);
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

static bool is_sound(Invocation *call, const Flag *flag, const char *value)
{
    static const Command ANY_COMMAND = {.flags = "", .formats = FORMAT_CHOICES};
    call->command = &ANY_COMMAND;
    int place = 0;
    return flag->placeholder ? flag_set(call, flag, value)
                             : choose(call, &place, value, "true false");
}

static void keep(Options *options, const Flag *flag, const char *value)
{
    Option option = {flag, value ? arena_string(&options->arena, value) : NULL};
    PUSH(&options->arena, options->given, option);
}

static void release_options(void *options)
{
    arena_free(&((Options *)options)->arena);
}

static ExitCode set(Invocation *call, void *arguments)
{
    const Setting *s = arguments;
    if (!call_needs(call, s->name, "name") ||
        (!s->replaces && !call_needs(call, s->value, "value")))
        return EXIT_ERROR;
    const Flag *flag =
        find_flag(arena_format(&call->arena, "%s%s", strlen(s->name) > 1 ? "--" : "-", s->name));
    if (!flag || flag->field == FIELD(help))
        return REFUSE(call, "%s: there is no such option", s->name);
    if (s->value && !is_sound(call, flag, s->value))
        return clean_if(FAIL_AT(&call->error, "%s", s->name));

    // The new list is made apart, so that lack of memory leaves the old one whole.
    Options *spare = invocation_own(call, sizeof *spare, release_options),
            old = s->context->options;
    EACH (option, old.given)
        if (option->flag != flag || (!s->replaces && flag->placeholder))
            keep(spare, option->flag, option->value);
    if (flag->placeholder ? s->value != NULL : same(s->value, "true"))
        keep(spare, flag, flag->placeholder ? s->value : NULL);
    s->context->options = *spare;
    *spare = old;
    return EXIT_CLEAN;
}

irlens_status irlens_set(irlens_context *context, const char *name, const char *value)
{
    return call_run(context, NULL, set, &(Setting){context, name, value, true});
}

irlens_status irlens_add(irlens_context *context, const char *name, const char *value)
{
    return call_run(context, NULL, set, &(Setting){context, name, value, false});
}
