// `list`: the operators, the passes or the devices.
#include "api/invocation.h"
#include "passes/pipeline.h"
#include "runtime/ops/operators.h"

static void list_operators(Text *out, Arena *arena)
{
    Map index = {0};
    operators_index(arena, &index);
    SORT(index, compare_strings); // an entry begins with its key, and none is looked up again
    EACH (entry, index)
        text_format(out, "%s\n", entry->key);
}

static void list_passes(Text *out)
{
    for (const Pass *const *pass = ALL_PASSES; *pass; pass++) {
        text_add(out, (*pass)->name);
        pass_describe_options(out, *pass);
        text_format(out, "\n    %s\n", (*pass)->summary);
    }
    text_format(out, "\ndefault: %s\n", DEFAULT_PIPELINE);
}

static void add_device(Text *out, const char *name, const char *state, const char *detail)
{
    text_format(out, "%-7s %-9s ", name, state);
    text_add_printable(out, detail);
    text_add_char(out, '\n');
}

static void list_devices(Text *out, Invocation *call)
{
    int threads = call->cpu.threads;
    add_device(out, call->cpu.name, "ready",
               arena_format(&call->arena, "%d thread%s", threads, plural(threads)));
    CudaCensus census = cuda_census();
    if (!census.devices)
        add_device(out, "cuda", "unusable", census.why_none.text);
    for (int ordinal = 0; ordinal < census.devices; ordinal++) {
        Error reason = {0};
        const Backend *device = device_open(ordinal, &call->cpu, &call->warnings, &reason);
        add_device(out, arena_format(&call->arena, "cuda:%d", ordinal),
                   device ? "ready" : "unusable", device ? device->product : reason.text);
        if (device)
            cuda_close(device);
    }
}

static ExitCode list(Invocation *call)
{
    const char *what = call->operands[0];
    if (same(what, "ops"))
        list_operators(&call->printed, &call->arena);
    else if (same(what, "passes"))
        list_passes(&call->printed);
    else if (same(what, "devices"))
        list_devices(&call->printed, call);
    else
        error_set(&call->error, "there is no list of '%s': irlens list ops|passes|devices", what);
    return call->error.failed ? EXIT_ERROR : EXIT_CLEAN;
}

const Command LIST_COMMAND = {"list", "ops|passes|devices", "say what this build can do", "", list};
