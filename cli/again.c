#include "cli/again.h"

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
EACH (word, call->question) add_word(&text, *word);
    return text_finish(&text, &call->arena);
}

const char *command_unlimited(Invocation *call)
{
    return arena_format(&call->arena, "%s%s", command_again(call),
                        call->format == FORMAT_JSON ? " --format json" : "");
}
