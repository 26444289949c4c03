// What TensorRT-LLM's debug_mode writes in a rank's folder: a tensor to a file, named by the calls
// that lead to it. Each has its number among its parent's, and its module's class:
//
//     1.LlamaModel-24.LlamaDecoderLayer-2.LlamaAttention-2.Linear-input.input.pt
//
// The outermost calls are counted on from step to step. A call's "output" files are its positional
// arguments once more and then its results, all labelled with the names of its parameters in turn.
#include "ir/tensorio/dump_layout.h"

#include <inttypes.h>

enum { MOST_DIGITS = 9 };

static const char INPUT[] = "-input.", OUTPUT[] = "-output.";
// A call's inputs come before the calls within it, which count from 1, and its outputs after them.
static const char BEFORE_CALLS[] = "0", AFTER_CALLS[] = "9999999999";

// The key is left as the stem, for arrange_calls.
static bool place_call(Arena *arena, char *stem, DumpFile *file)
{
    Text order = {0};
    const char *at = stem;
    for (size_t digits = 0; (digits = strspn(at, DECIMAL_DIGITS)) && digits <= MOST_DIGITS &&
                            at[digits] == '.' && strchr(at, '-');
         at = strchr(at, '-') + 1)
        text_add_bytes(&order, at, digits + 1);
    bool is_placed = at > stem && (starts_with(at - 1, INPUT) || starts_with(at - 1, OUTPUT));
    text_format(&order, "%s.%s", *at == 'i' ? BEFORE_CALLS : AFTER_CALLS, at);
    file->order = text_finish(&order, arena);
    file->key = stem;
    return is_placed;
}

typedef struct Call {
    Map arguments; // their labels
    size_t results;
} Call;

typedef struct Labelled {
    const char *calls, *label;
    bool is_input;
} Labelled;

static Labelled split_stem(Arena *arena, const char *stem)
{
    const char *mark = strchr(stem, '-');
    while (is_digit(mark[1]))
        mark = strchr(mark + 1, '-');
    return (Labelled){arena_substring(arena, stem, (size_t)(mark - stem)), strchr(mark, '.') + 1,
                      starts_with(mark, INPUT)};
}

static const char *outermost_class(Arena *arena, const char *stem)
{
    const char *name = strchr(stem, '.') + 1;
    return arena_substring(arena, name, strcspn(name, "-"));
}

// A step begins whenever the class that was called first is called again. But if no call is
// within another, a filter has chosen the modules, and they may come many times in one step.
static bool arrange_calls(Dump *dump, Error *error)
{
    (void)error;
    Arena *arena = dump->arena;
    Map calls = {0};
    bool are_nested = false;
    EACH (file, dump->files) {
        Labelled name = split_stem(arena, file->key);
        Call *call = map_get_or_new(arena, &calls, name.calls, sizeof *call);
        are_nested |= strchr(name.calls, '-') != NULL;
        if (name.is_input)
            map_put(arena, &call->arguments, name.label, name.label);
        call->results += !map_get(&call->arguments, name.label);
    }
    const char *first_class = outermost_class(arena, dump->files.items[0].key);
    int64_t step = -1, step_start = -1;
    EACH (file, dump->files) {
        Labelled name = split_stem(arena, file->key);
        char *rest = NULL;
        int64_t number = strtoll(name.calls, &rest, 10);
        if (step < 0 || (are_nested && number != step_start &&
                         same(outermost_class(arena, file->key), first_class))) {
            step++;
            step_start = number;
        }
        const Call *call = map_get(&calls, name.calls);
        bool has_label = name.is_input || call->results > 1;
        file->step = step;
        file->key = !name.is_input && map_get(&call->arguments, name.label)
                        ? NULL
                        : arena_format(arena, "%" PRId64 "%s:%s%s%s", number - step_start + 1, rest,
                                       name.is_input ? "input" : "output", has_label ? "." : "",
                                       has_label ? name.label : "");
    }
    return true;
}

const DumpLayout TENSORRT_LLM_LAYOUT = {place_call, ".pt", .arrange = arrange_calls};
