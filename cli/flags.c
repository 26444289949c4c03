#include "cli/flags.h"

#include "cli/document.h"
#include "runtime/cpu/cpu.h"

static const char SHARED_FLAGS[] = "--device --threads --color --quiet --help";

bool set_true(Invocation *call, void *field, const char *value)
{
    (void)call;
    (void)value;
    *(bool *)field = true;
    return true;
}

bool set_string(Invocation *call, void *field, const char *value)
{
    *(const char **)field = value;
    return value[0] || FAIL(&call->error, "its value is empty");
}

bool add_string(Invocation *call, void *field, const char *value)
{
    PUSH(&call->arena, *(Strings *)field, value);
    return set_string(call, &value, value);
}

bool set_count(Invocation *call, void *field, const char *value)
{
    return (parse_int(value, field) && *(int64_t *)field >= 0) ||
           FAIL(&call->error, "'%s' is not a whole number of 0 or more", value);
}

static bool set_threads(Invocation *call, void *field, const char *value)
{
    return set_count(call, field, value) &&
           (call->threads <= MAX_THREADS || FAIL(&call->error, "the limit is %d", MAX_THREADS));
}

bool choose(Invocation *call, int *field, const char *value, const char *choices)
{
    *field = word_index(choices, value);
    return *field >= 0 || FAIL(&call->error, "'%s' is not one of: %s", value, choices);
}

static bool set_color(Invocation *call, void *field, const char *value)
{
    return choose(call, field, value, COLOR_CHOICES);
}

static bool set_format(Invocation *call, void *field, const char *value)
{
    call->has_format = true;
    return choose(call, field, value, call->command->formats) &&
           choose(call, field, value, FORMAT_CHOICES);
}

static bool set_style(Invocation *call, void *field, const char *value)
{
    return choose(call, field, value, STYLE_CHOICES);
}

static bool set_precision(Invocation *call, void *field, const char *value)
{
    return precision_parse(value, field, &call->error);
}

static bool set_device(Invocation *call, void *field, const char *value)
{
    DeviceChoice *choice = field;
    const char *colon = strchr(value, ':');
    const char *kind =
        colon ? arena_substring(&call->arena, value, (size_t)(colon - value)) : value;
    bool is_gpu = same(kind, "cuda") || same(kind, "gpu");
    if (!is_gpu && !same(value, "auto") && !same(value, "cpu"))
        return FAIL(&call->error, "'%s' is not one of: auto cpu cuda cuda:N", value);
    choice->kind = is_gpu               ? DEVICE_KIND_CUDA
                   : same(value, "cpu") ? DEVICE_KIND_CPU
                                        : DEVICE_KIND_AUTO;
    choice->ordinal = ANY_ORDINAL;
    return !colon || set_count(call, &choice->ordinal, colon + 1);
}

// Splits NAME=VALUE at its last equals sign, since a name may hold one.
static const char *split_assignment(Invocation *call, const char **value)
{
    const char *whole = *value, *equals = strrchr(whole, '=');
    if (!equals || equals == whole) {
        error_set(&call->error, "'%s' is not NAME=VALUE", whole);
        return NULL;
    }
    *value = equals + 1;
    return arena_substring(&call->arena, whole, (size_t)(equals - whole));
}

static bool add_dim(Invocation *call, void *field, const char *value)
{
    NamedSize given = {split_assignment(call, &value)};
    if (given.name && set_count(call, &given.size, value))
        PUSH(&call->arena, ((Sizes *)field)->dims, given);
    return !call->error.failed;
}

static bool add_shape(Invocation *call, void *field, const char *value)
{
    // With no model to size, a shape without a name is that of any raw tensor.
    bool is_for_any = !strchr(value, '=') && word_index(call->command->flags, "--dim") < 0;
    NamedShape given = {is_for_any ? "" : split_assignment(call, &value)};
    if (given.name && shape_parse(value, &given.shape, &call->error))
        PUSH(&call->arena, ((Sizes *)field)->shapes, given);
    return !call->error.failed;
}

static const Flag GENERAL_FLAGS[] = {
    {"-o", "FILE", "where to write the result", set_string, FIELD(output)},
    {"--format", "FORMAT", "the form of the result:", set_format, FIELD(format)},
    {"--numeric", NULL, "run both graphs, and judge each region that was rewritten", set_true,
     FIELD(numeric)},
    {"--value", "NAME", "of a folder: the passes that made, changed or removed this value",
     set_string, FIELD(value)},
    {"--fold", NULL, "print a repeated block once, with its count and what differs", set_true,
     FIELD(fold)},
    {"--scope", "GLOB", "only the nodes of these modules", add_string, FIELD(scopes)},
    {"--around", "VALUE", "only the nodes near this value", add_string, FIELD(around)},
    {"--operand-types", NULL, "repeat a value's type at each use", set_true, FIELD(operand_types)},
    {"--digests", NULL, "only what a capture records to know the model again, as JSON", set_true,
     FIELD(digests)},
    {"--summary", NULL, "the module tree, with operator and parameter counts", set_true,
     FIELD(summary)},
    {"--style", "irlens|autodeploy", "whose text to write", set_style, FIELD(style)},
    {"--max-tokens", "N", "keep the most relevant part, within about N tokens", set_count,
     FIELD(max_tokens)},
    {"--precision", "f32|tf32|f16|bf16",
     "what the engine computes in, if less than the graph declares", set_precision,
     FIELD(precision)},
    {"--drift", NULL, "also show how error accumulates from the inputs on", set_true, FIELD(drift)},
    {"--allow-partial", NULL, "exit 0 when nothing is found though something is unchecked",
     set_true, FIELD(allow_partial)},
    {"--passes", "A,B{KEY=VALUE}", "the passes to run, in order (default: see list passes)",
     set_string, FIELD(passes)},
    {"--dump-dir", "DIR", "write the IR there after every pass (or set IRLENS_DUMP_DIR)",
     set_string, FIELD(dump_dir)},
    {"--dump-changed", NULL, "dump only after the passes that changed something", set_true,
     FIELD(dump_changed)},
    {"--verify", NULL, "name the first pass and node that change the numbers", set_true,
     FIELD(verify)},
    {"--inputs", "TENSORS", "the model's inputs (default: seeded random values)", set_string,
     FIELD(inputs)},
    {"--all", NULL, "leave no value out: of run, write a capture; of a report, show all", set_true,
     FIELD(all)},
    {"--capture", "TENSORS", "what the framework produced (default: a run on the reference)",
     set_string, FIELD(capture)},
    {"--minimize", NULL, "cut the tensors down to the part that shows the fault", set_true,
     FIELD(minimize)},
    {"--inputs-only", NULL, "write the inputs, and compute nothing", set_true, FIELD(inputs_only)},
    {"--seed", "N", "the seed of random inputs (default: 0)", set_count, FIELD(seed)},
    {"--shape", "NAME=1x3x224x224", "the shape of an input, or of raw elements", add_shape,
     FIELD(sizes)},
    {"--dim", "NAME=N", "the value of a symbolic size", add_dim, FIELD(sizes)},
    {"--device", "auto|cpu|cuda[:N]",
     "where to compute (default: a GPU that works, or else the CPU)", set_device, FIELD(device)},
    {"--threads", "N", "how many threads to use (default: one for each core)", set_threads,
     FIELD(threads)},
    {"--color", "auto|always|never", "when to colour the text; alone it means always", set_color,
     FIELD(color)},
    {"--quiet", NULL, "print no warnings, and of a text report only the summary", set_true,
     FIELD(quiet)},
    {"--help", NULL, "show this", set_true, FIELD(help)},
    {0},
};

static const Flag *const TABLES[] = {COMPARE_FLAGS, PICTURE_FLAGS, QUANT_FLAGS, TENSOR_FLAGS,
                                     GENERAL_FLAGS};

static const Flag *find_flag(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(TABLES); i++)
        for (const Flag *flag = TABLES[i]; flag->name; flag++)
            if (same(flag->name, name))
                return flag;
    return NULL;
}

static bool takes(const Command *command, const char *flag)
{
    return word_index(SHARED_FLAGS, flag) >= 0 || word_index(command->flags, flag) >= 0;
}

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
static bool parse_flag(Invocation *call, const Command *command, char ***next,
                       bool operands_to_come)
{
    const char *word = *(*next)++, *equals = strchr(word, '=');
    const char *name = equals ? arena_substring(&call->arena, word, (size_t)(equals - word)) : word;
    const char *value = equals ? equals + 1 : NULL;
    name = usual_spelling(name);
    const Flag *flag = find_flag(name);
    if (!flag || !takes(command, name))
        return FAIL(&call->error, "%s has no flag %s; see irlens %s --help", command->name, name,
                    command->name);

    if (flag->set == set_color && !value && (!**next || word_index(COLOR_CHOICES, **next) < 0))
        value = "always";
    if (flag->placeholder && !value && **next)
        value = *(*next)++;
    if (!flag->placeholder != !value)
        return FAIL(&call->error, "%s takes %s", name,
                    flag->placeholder ? flag->placeholder : "no value");
    void *field = (char *)call + flag->field;
    bool is_list = value && !equals && ends_with(flag->placeholder, "...");
    bool is_set = flag->set(call, field, value);
    while (is_set && is_list && !ends_list(**next, operands_to_come)) {
        is_set = flag->set(call, field, *(*next)++);
        if (!is_set && operands_to_come)
            return FAIL_AT(&call->error, "there is no file '%s', and as a value of %s", (*next)[-1],
                           name);
    }
    return is_set || FAIL_AT(&call->error, "%s", name);
}

// Puts `given` in the places that no flag has filled.
static bool place_operands(Invocation *call, Strings given)
{
    const Command *command = call->command;
    int wanted = strchr(command->operands, ' ') ? 2 : 1;
    int required = call->help ? 0 : wanted - (strchr(command->operands, '[') != NULL);
    size_t used = 0;
    for (int i = 0; i < wanted; i++) {
        if (!call->operands[i] && used < given.count)
            call->operands[i] = given.items[used++];
        if (!call->operands[i] && i < required)
            return FAIL(&call->error, "an operand is missing: irlens %s %s", command->name,
                        command->operands);
    }
    return used == given.count || FAIL(&call->error, "'%s' is one operand too many: irlens %s %s",
                                       given.items[used], command->name, command->operands);
}

static void note_question(Invocation *call, char **words, char **end)
{
    static const char SHOWING[] =
        "-o --format --max-tokens --fold --scope --around --operand-types "
        "--summary --style";
    const char *name = arena_substring(&call->arena, *words, strcspn(*words, "="));
    if (word_index(SHOWING, name) < 0 && word_index(SHARED_FLAGS, name) < 0)
        for (; words < end; words++)
            PUSH(&call->arena, call->question, *words);
}

bool parse_arguments(Invocation *call, const Command *command, char **arguments)
{
    Strings operands = {0};
    bool flags_ended = false;
    call->command = command;
    while (*arguments && !call->error.failed) {
        if (!flags_ended && same(*arguments, "--")) {
            flags_ended = true;
            arguments++;
        } else if (!flags_ended && (*arguments)[0] == '-') {
            char **first = arguments;
            parse_flag(call, command, &arguments, operands.count < MAX_OPERANDS);
            note_question(call, first, arguments);
        } else {
            PUSH(&call->arena, operands, *arguments++);
        }
    }
    if (call->error.failed || !place_operands(call, operands) ||
        !choose_format_by_output_name(call))
        return false;
    if (call->max_tokens && wants_document(call))
        error_set(&call->error, "--max-tokens does not go with --format html or junit");
    return !call->error.failed;
}

Flags flags_of(Arena *arena, const Command *command)
{
    Flags flags = {0};
    for (size_t i = 0; command->flags && i < COUNT_OF(TABLES); i++)
        for (const Flag *flag = TABLES[i]; flag->name; flag++)
            if (takes(command, flag->name))
                PUSH(arena, flags, flag);
    return flags;
}

bool flag_is_shared(const Flag *flag)
{
    return word_index(SHARED_FLAGS, flag->name) >= 0;
}

const char *flag_help(Arena *arena, const Command *command, const Flag *flag)
{
    return flag->set == set_format ? arena_format(arena, "%s %s", flag->help, command->formats)
                                   : flag->help;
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
