// describe TEMPLATE OUTPUT: writes the commands and their flags in place of a template's
// @COMMANDS@. The template's suffix says how: as a man page, or for the completion of a shell.
#include "cli/cli.h"
#include "passes/pipeline.h"

#define X(command) &(command),
static const Command *const ALL_COMMANDS[] = {PROGRAM_COMMANDS(X)};
#undef X

// What may be typed as an operand, or as a flag's value. With neither member, it cannot be guessed.
typedef struct Offer {
    const char *words; // with spaces between
    bool paths;
} Offer;

static const char *replace(Arena *arena, const char *string, const char *old, const char *new)
{
    Text text = {0};
    for (const char *found; (found = strstr(string, old)); string = found + strlen(old))
        text_format(&text, "%.*s%s", (int)(found - string), string, new);
    text_add(&text, string);
    return text_finish(&text, arena);
}

// Those of "auto|cpu|cuda[:N]", and none of "NAME|N".
static const char *alternatives(Arena *arena, const char *placeholder)
{
    if (!strchr(placeholder, '|') || placeholder[0] < 'a')
        return NULL;
    return replace(arena, arena_substring(arena, placeholder, strcspn(placeholder, "[")), "|", " ");
}

static const char *pass_names(Arena *arena)
{
    Text names = {0};
    for (const Pass *const *pass = ALL_PASSES; *pass; pass++)
        text_format(&names, "%s%s", names.length ? " " : "", (*pass)->name);
    return text_finish(&names, arena);
}

static Offer offer_for_value(Arena *arena, const Command *command, const Flag *flag)
{
    if (same(flag->name, "--format"))
        return (Offer){command->formats};
    if (same(flag->name, "--passes"))
        return (Offer){pass_names(arena)};
    return (Offer){alternatives(arena, flag->placeholder),
                   word_index("FILE DIR TENSORS MODEL A B", flag->placeholder) >= 0};
}

// The shells' templates share a table, with a row for each command and each of its flags:
//     COMMAND;FLAG;OFFER;HELP
// A command's own row has no FLAG. OFFER is "=" and some words, "path", "any", or "none" for a flag
// that takes no value.
static void put_row(Text *out, const char *command, const char *flag, const Offer *offer,
                    const char *help)
{
    Text row = {0};
    text_format(&row, "%s;%s;", command, flag);
    if (offer && offer->words)
        text_format(&row, "=%s;%s", offer->words, help);
    else
        text_format(&row, "%s;%s", !offer ? "none" : offer->paths ? "path" : "any", help);
    text_add(out, "    ");
    text_add_shell_word(out, row.chars);
    text_free(&row);
}

static void put_rows(Text *out, Arena *arena, const Command *command, const char *line_end)
{
    put_row(out, command->name, "", &(Offer){alternatives(arena, command->operands), true},
            command->summary);
    text_add(out, line_end);
    Flags flags = flags_of(arena, command);
    EACH (it, flags) {
        const Flag *flag = *it;
        Offer offer = flag->placeholder ? offer_for_value(arena, command, flag) : (Offer){0};
        put_row(out, command->name, flag->name, flag->placeholder ? &offer : NULL,
                flag_help(arena, command, flag));
        text_add(out, line_end);
    }
}

static const char *roff(Arena *arena, const char *string)
{
    return replace(arena, replace(arena, string, "\\", "\\e"), "-", "\\-");
}

static void put_man_flags(Text *out, Arena *arena, const Command *command, bool shared)
{
    Flags flags = flags_of(arena, command);
    EACH (it, flags) {
        const Flag *flag = *it;
        if (flag_is_shared(flag) != shared)
            continue;
        text_format(out, ".TP\n\\fB%s\\fR", roff(arena, flag->name));
        if (flag->placeholder)
            text_format(out, " \\fI%s\\fR", roff(arena, flag->placeholder));
        text_format(out, "\n\\&%s\n", roff(arena, flag_help(arena, command, flag)));
    }
}

static void put_man_commands(Text *out, Arena *arena)
{
    for (size_t i = 0; i < COUNT_OF(ALL_COMMANDS); i++) {
        const Command *command = ALL_COMMANDS[i];
        text_format(out, ".SS \"irlens %s %s\"\n\\&%s\n", command->name, command->operands,
                    roff(arena, command->summary));
        if (!command->flags)
            text_format(out, ".PP\n.B irlens %s \\-\\-help\nlists its flags.\n", command->name);
        put_man_flags(out, arena, command, false);
    }
    text_add(out, ".SH SHARED FLAGS\n");
    put_man_flags(out, arena, &LIST_COMMAND, true);
}

static const char *describe_commands(Arena *arena, const char *suffix)
{
    Text text = {0};
    if (same(suffix, "1"))
        put_man_commands(&text, arena);
    else
        for (size_t i = 0; i < COUNT_OF(ALL_COMMANDS); i++)
            put_rows(&text, arena, ALL_COMMANDS[i], same(suffix, "fish") ? " \\\n" : "\n");
    return text_finish(&text, arena);
}

static bool fill(Arena *arena, const char *template, const char *output, Error *error)
{
    Bytes bytes;
    if (!file_map(arena, template, &bytes, error))
        return false;
    const char *text = arena_substring(arena, (const char *)bytes.start, bytes.size);
    text = replace(arena, text, "@VERSION@", IRLENS_VERSION);
    text =
        replace(arena, text, "@COMMANDS@\n", describe_commands(arena, after_last(template, '.')));
    return file_write(output, text, strlen(text), error);
}

int main(int count, char **arguments)
{
    Arena arena = {0};
    Error error = {0};
    if (count != 3)
        error_set(&error, "usage: describe TEMPLATE OUTPUT");
    if (error.failed || !fill(&arena, arguments[1], arguments[2], &error))
        complain("error", error.text);
    arena_free(&arena);
    return error.failed ? EXIT_ERROR : EXIT_CLEAN;
}
