// The command line: which words are flags, which are their values, and which are operands.
// What a value means is for its row in api/options/ to say.
#include "cli/cli.h"

static const char *usual_spelling(const char *name)
{
    static const char *const ALIASES[][2] = {
        {"-h", "--help"},
        {"--rel-tol", "--rtol"},
        {"--abs-tol", "--atol"},
        {"--compare-func", "--compare"},
        {"--postprocess-func", "--postprocess"},
        {"--l2-tolerance", "--l2-threshold"},
        {"--psnr-tolerance", "--psnr-threshold"},
        {"--snr-tolerance", "--snr-threshold"},
    };
    for (size_t i = 0; i < COUNT_OF(ALIASES); i++)
        if (same(ALIASES[i][0], name))
            return ALIASES[i][1];
    return name;
}

// A list of values ends at the next flag, or at a file that may be an operand.
static bool ends_list(const char *word, bool operands_to_come)
{
    return !word || (word[0] == '-' && !is_digit(word[1]) && word[1] != '.') ||
           (operands_to_come && path_exists(word));
}

// Consumes the flag at `**next`, and its values.
static bool parse_flag(Invocation *call, char ***next, bool operands_to_come)
{
    const Command *command = call->command;
    const char *word = *(*next)++, *equals = strchr(word, '=');
    const char *name = equals ? arena_substring(&call->arena, word, (size_t)(equals - word)) : word;
    const char *value = equals ? equals + 1 : NULL;
    name = usual_spelling(name);
    const Flag *flag = find_flag(name);
    if (!flag || !command_takes(command, name))
        return FAIL(&call->error, "%s has no flag %s; see irlens %s --help", command->name, name,
                    command->name);

    if (same(name, "--color") && !value && (!**next || word_index(COLOR_CHOICES, **next) < 0))
        value = "always";
    if (flag->placeholder && !value && **next)
        value = *(*next)++;
    if (!flag->placeholder != !value)
        return FAIL(&call->error, "%s takes %s", name,
                    flag->placeholder ? flag->placeholder : "no value");
    bool is_list = value && !equals && ends_with(flag->placeholder, "...");
    bool is_set = flag_set(call, flag, value);
    while (is_set && is_list && !ends_list(**next, operands_to_come)) {
        is_set = flag_set(call, flag, *(*next)++);
        if (!is_set && operands_to_come)
            return FAIL_AT(&call->error, "there is no file '%s', and as a value of %s", (*next)[-1],
                           name);
    }
    return is_set || FAIL_AT(&call->error, "%s", name);
}

bool parse_arguments(Invocation *call, char **arguments)
{
    Strings operands = {0};
    bool flags_ended = false;
    while (*arguments && !call->error.failed) {
        if (!flags_ended && same(*arguments, "--")) {
            flags_ended = true;
            arguments++;
        } else if (!flags_ended && (*arguments)[0] == '-') {
            char **first = arguments;
            parse_flag(call, &arguments, operands.count < MAX_OPERANDS);
            note_question(call, (const char **)first, (const char **)arguments);
        } else {
            PUSH(&call->arena, operands, *arguments++);
        }
    }
    return !call->error.failed && invocation_settle(call, operands);
}

void print_command_help(Text *out, const Command *command)
{
    Arena arena = {0};
    text_format(out, "usage: irlens %s %s [FLAG...]\n\n%s\n\n", command->name, command->operands,
                command->summary);
    Flags flags = flags_of(&arena, command);
    EACH (it, flags) {
        const Flag *flag = *it;
        text_format(out, "  %s %-*s %s\n", flag->name, 30 - (int)strlen(flag->name),
                    flag->placeholder ? flag->placeholder : "", flag_help(&arena, command, flag));
    }
    arena_free(&arena);
}
