#include "cli/again.h"

static void add_word(Text *out, const char *word)
{
    text_add(out, " ");
    text_add_shell_word(out, word);
}

static void add_sizes(Text *out, Arena *arena, const Sizes *sizes)
{
    EACH (dim, sizes->dims) {
        text_add(out, " --dim");
        add_word(out, arena_format(arena, "%s=%lld", dim->name, (long long)dim->size));
    }
    EACH (given, sizes->shapes) {
        text_add(out, " --shape");
        add_word(out, arena_format(arena, "%s=", given->name));
        for (int axis = 0; axis < given->shape.rank; axis++)
            text_format(out, "%s%lld", axis ? "x" : "", (long long)given->shape.dims[axis]);
    }
}

static void add_tensor_flags(Text *out, const TensorFlags *flags)
{
    EACH (dtype, flags->dtypes) {
        text_add(out, " --dtype");
        add_word(out, *dtype);
    }
    EACH (runner, flags->runners) {
        text_add(out, " --runner");
        add_word(out, *runner);
    }
    if (flags->has_step)
        text_format(out, " --step %lld", (long long)flags->step);
}

const char *command_again(Invocation *call)
{
    Text text = {0};
    text_format(&text, "irlens %s", call->command->name);
    for (int i = 0; i < MAX_OPERANDS && call->operands[i]; i++) {
        const char *path = call->operands[i];
        add_word(&text, path[0] == '-' ? arena_format(&call->arena, "./%s", path) : path);
    }
    add_sizes(&text, &call->arena, &call->sizes);
    add_tensor_flags(&text, &call->tensor);
    if (call->precision)
        text_format(&text, " --precision %s", precision_name(call->precision));
    text_add(&text, call->numeric ? " --numeric" : "");
    if (call->inputs) {
        text_add(&text, " --inputs");
        add_word(&text, call->inputs);
    }
    if (call->seed)
        text_format(&text, " --seed %lld", (long long)call->seed);
    if (call->value) {
        text_add(&text, " --value");
        add_word(&text, call->value);
    }
    return text_finish(&text, &call->arena);
}

const char *command_unlimited(Invocation *call)
{
    return arena_format(&call->arena, "%s%s", command_again(call),
                        call->format == FORMAT_JSON ? " --format json" : "");
}
