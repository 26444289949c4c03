// The options that several commands take, and the search of all the tables.
#include "api/options/flags.h"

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
    {"--ignore-weights", NULL,
     "compare the graphs alone, as if both had one set of learned weights", set_true,
     FIELD(ignore_weights)},
    {"--value", "NAME", "of a folder: the passes that made, changed or removed this value",
     set_string, FIELD(value)},
    {"--fold", NULL, "print a repeated block once, with its count and what differs", set_true,
     FIELD(fold)},
    {"--idioms", NULL,
     "fold, with each norm, rotary embedding, attention and gated MLP as one line", set_true,
     FIELD(idioms)},
    {"--scope", "GLOB", "only what is in these modules", add_string, FIELD(scopes)},
    {"--around", "VALUE", "only what is near this value", add_string, FIELD(around)},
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
    {"--save-map", "FILE", "write which tensors are which values, to mend and pass to --map",
     set_string, FIELD(saved_map)},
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

const Flag *find_flag(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(TABLES); i++)
        for (const Flag *flag = TABLES[i]; flag->name; flag++)
            if (same(flag->name, name))
                return flag;
    return NULL;
}

bool command_takes(const Command *command, const char *flag)
{
    return word_index(SHARED_FLAGS, flag) >= 0 || word_index(command->flags, flag) >= 0;
}

bool flag_set(Invocation *call, const Flag *flag, const char *value)
{
    return flag->set(call, (char *)call + flag->field, value);
}

void note_question(Invocation *call, const char *const *words, const char *const *end)
{
    static const char SHOWING[] =
        "-o --format --max-tokens --fold --scope --around --operand-types "
        "--idioms --summary --style --save-map";
    const char *name = arena_substring(&call->arena, *words, strcspn(*words, "="));
    if (word_index(SHOWING, name) < 0 && word_index(SHARED_FLAGS, name) < 0)
        for (; words < end; words++)
            PUSH(&call->arena, call->question, *words);
}

Flags flags_of(Arena *arena, const Command *command)
{
    Flags flags = {0};
    for (size_t i = 0; command->flags && i < COUNT_OF(TABLES); i++)
        for (const Flag *flag = TABLES[i]; flag->name; flag++)
            if (command_takes(command, flag->name))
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
