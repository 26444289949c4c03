// Braces are expanded when the option is parsed, and matching is then fnmatch. A glob also matches
// what lies within the module that it names.
#include "passes/globs.h"

#include <fnmatch.h>

// The first comma, or closing brace, that is outside any inner braces; or else the end.
static const char *end_of_choice(const char *text)
{
    for (int depth = 0; *text && (depth || (*text != ',' && *text != '}')); text++)
        depth += (*text == '{') - (*text == '}');
    return text;
}

// Adds each glob that `glob` stands for, where {a,b} is a or b.
static bool expand_braces(Arena *arena, const char *glob, Globs *globs)
{
    enum { MOST_GLOBS = 4096 };
    const char *open = strchr(glob, '{'), *close = open;
    if (!open) {
        PUSH(arena, *globs, ((Glob){glob, arena_format(arena, "%s.*", glob)}));
        return globs->count <= MOST_GLOBS;
    }
    do
        close = end_of_choice(close + 1);
    while (*close == ',');
    for (const char *choice = open + 1; *close && choice <= close;
         choice = end_of_choice(choice) + 1)
        if (!expand_braces(arena,
                           arena_format(arena, "%.*s%.*s%s", (int)(open - glob), glob,
                                        (int)(end_of_choice(choice) - choice), choice, close + 1),
                           globs))
            return false;
    return *close;
}

bool globs_parse(PassRun *run, const PassOption *option, Globs *globs)
{
    Arena *arena = &run->scratch;
    return !*option->text ||
           expand_braces(arena, arena_format(arena, "{%s}", option->text), globs) ||
           FAIL(run->error, "the braces of %s=%s do not close, or make too many globs", option->key,
                option->text);
}

bool globs_match(const Globs *globs, const char *name)
{
    EACH (glob, *globs)
        if (fnmatch(glob->itself, name, 0) == 0 || fnmatch(glob->within, name, 0) == 0)
            return true;
    return false;
}

bool globs_match_node(const Globs *globs, const Node *node)
{
    return globs_match(globs, node->scope ? node->scope->path : "") ||
           globs_match(globs, node_result(node)->label) || globs_match(globs, node->op);
}
