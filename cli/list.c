#include "cli/cli.h"
#include "passes/pipeline.h"
#include "runtime/ops/operators.h"

#include <stdlib.h>

typedef struct Names {
    Arena *arena;
    VEC(const char *) all;
} Names;

static void collect_name(void *context, const char *name, const Operator *op)
{
    (void)op;
    Names *names = context;
    PUSH(names->arena, names->all, name);
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static void list_operators(Text *out, Arena *arena)
{
    Names names = {arena};
    operators_each(arena, collect_name, &names);
    qsort(names.all.items, names.all.count, sizeof(char *), compare_names);
    EACH (name, names.all)
        text_format(out, "%s\n", *name);
}

static void list_passes(Text *out)
{
    for (const Pass *const *pass = ALL_PASSES; *pass; pass++) {
        text_format(out, "%-16s %s", (*pass)->name, (*pass)->summary);
        for (const PassOption *option = (*pass)->options;
             option < (*pass)->options + MAX_PASS_OPTIONS && option->key; option++)
            text_format(out, " {%s=%lld}", option->key, (long long)option->value);
        text_add_char(out, '\n');
    }
}

static ExitCode list(Invocation *call)
{
    Text text = {0};
    const char *what = call->operands[0];
    if (same(what, "ops"))
        list_operators(&text, &call->arena);
    else if (same(what, "passes"))
        list_passes(&text);
    else if (same(what, "devices"))
        text_format(&text, "%s  %d thread%s\n", call->backend.name, call->backend.threads,
                    plural(call->backend.threads));
    else
        error_set(&call->error, "there is no list of '%s': irlens list ops|passes|devices", what);
    return write_standard_output(&text, &call->error) ? EXIT_CLEAN : EXIT_ERROR;
}

const Command LIST_COMMAND = {"list", "ops|passes|devices", "say what this build can do", "", list};
