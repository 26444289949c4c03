// Suggested commands are built from the options as they were given, so that they mean the same.
#include "api/options/again.h"

static void add_word(Text *out, const char *word)
{
    text_add(out, " ");
    text_add_shell_word(out, word);
}

const char *command_again(Invocation *call)
{
    Text text = {0};
    text_format(&text, "irlens %s", call->command->name);
    for (int i = 0; i < MAX_OPERANDS && call->operands[i]; i++) {
        const char *path = call->operands[i];
        add_word(&text, path[0] == '-' ? arena_format(&call->arena, "./%s", path) : path);
    }
    EACH (word, call->question)
        add_word(&text, *word);
    return text_finish(&text, &call->arena);
}

const char *command_unlimited(Invocation *call)
{
    return arena_format(&call->arena, "%s%s", command_again(call),
                        call->format == FORMAT_JSON ? " --format json" : "");
}

static void add_flags(Text *out, const char *flag, const Strings *values)
{
    EACH (value, *values) {
        text_format(out, " %s ", flag);
        text_add_shell_word(out, *value);
    }
}

void add_part_flags(Text *out, const Invocation *call)
{
    add_flags(out, "--scope", &call->scopes);
    add_flags(out, "--around", &call->around);
}

const char *extract_flags(Invocation *call, const char *capture)
{
    Text text = {0};
    add_word(&text, "--capture");
    add_word(&text, capture);
    EACH (word, call->question)
        if (word_index("--drift --allow-partial", *word) < 0)
            add_word(&text, *word);
    text_add(&text, " -o repro");
    return text_finish(&text, &call->arena);
}

const char *tolerance_flags(Invocation *call)
{
    Text text = {0};
    bool is_wanted = false;
    EACH (word, call->question) {
        const char *name = arena_substring(&call->arena, *word, strcspn(*word, "="));
        if (starts_with(name, "--"))
            is_wanted = word_index(TOLERANCE_FLAG_NAMES " --rel-tol --abs-tol", name) >= 0;
        if (is_wanted)
            add_word(&text, *word);
    }
    text_add(&text, "");
    return text_finish(&text, &call->arena);
}
