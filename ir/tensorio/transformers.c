// What transformers' model_addition_debugger_context writes with use_repr=False: a tensor to a
// file, under the key "data", and a tree of the calls in JSON, which gives their order.
//
//     LlamaForCausalLM.model.norm_inputs_args_0.safetensors
//     LlamaForCausalLM_outputs_logits.safetensors
//     LlamaForCausalLM_debug_tree_SUMMARY.json
#include "ir/base/json.h"
#include "ir/tensorio/dump_layout.h"

static const char OUTPUTS[] = "_outputs", ARGUMENTS[] = "_inputs_args",
                  KEYWORDS[] = "_inputs_kwargs";

// Where the module's path ends in "CLASS.PATH_outputs_0", or NULL.
static const char *find_mark(const char *stem, const char **mark)
{
    const char *const marks[] = {ARGUMENTS, KEYWORDS, OUTPUTS};
    for (size_t i = 0; i < COUNT_OF(marks); i++) {
        const char *found = strstr(after_last(stem, '.'), *mark = marks[i]);
        if (found && (!found[strlen(*mark)] || found[strlen(*mark)] == '_'))
            return found;
    }
    return NULL;
}

static const char *tree_beside(Arena *arena, const char *path)
{
    const char *name = after_last(path, '/'), *mark = NULL,
               *root = arena_substring(arena, name, strcspn(name, ".")),
               *end = find_mark(root, &mark);
    return arena_format(arena, "%.*s_debug_tree_SUMMARY.json",
                        (int)(name - path + (end ? end - root : (ptrdiff_t)strlen(root))), path);
}

// The tree is written last, and a run that raised has none.
static bool is_debuggers(Arena *arena, const char *path)
{
    if (path_exists(tree_beside(arena, path)))
        return true;
    TensorSet set = {0};
    bool has_only_data = tensor_set_load(&set, path, &(Error){0}) && set.tensors.count == 1 &&
                         tensor_set_find(&set, "data");
    tensor_set_free(&set);
    return has_only_data;
}

static bool place_file(Arena *arena, char *stem, DumpFile *file)
{
    const char *mark = NULL, *end = find_mark(stem, &mark), *dot = strchr(stem, '.');
    if (!end || !is_debuggers(arena, file->path))
        return false;
    // "_hidden_states_0" is our ".hidden_states.0".
    char *part = arena_string(arena, end + strlen(mark));
    for (char *c = part; *c; c++) {
        size_t digits = strspn(c + 1, DECIMAL_DIGITS);
        if (*c == '_' && (c == part || (digits && (!c[digits + 1] || c[digits + 1] == '_'))))
            *c = '.';
    }
    const char *path = dot ? dot + 1 : end;
    file->key = arena_format(arena, "%.*s:%s%s", (int)(end - path), path,
                             mark == OUTPUTS ? "output" : "input", part);
    file->order = stem;
    return true;
}

// Numbers "PATH:input" and "PATH:output" in the order of execution. A module's later call has
// overwritten the files of its earlier one.
static void number_calls(Arena *arena, const cJSON *call, Map *places, size_t *count)
{
    const char *whole = json_string(call, "module_path"),
               *path = whole && strchr(whole, '.') ? strchr(whole, '.') + 1 : "";
    map_put(arena, places, arena_format(arena, "%s:input", path),
            arena_format(arena, "%zu", ++*count));
    const cJSON *child = NULL, *children = json_get(call, "children");
    cJSON_ArrayForEach (child, children)
        number_calls(arena, child, places, count);
    map_put(arena, places, arena_format(arena, "%s:output", path),
            arena_format(arena, "%zu", ++*count));
}

// By default the tree leaves out all layers but the first and the last. The others then follow the
// first by their numbers, and each runs as it does. NULL if that does not place it either.
static const char *place_of(Arena *arena, const Map *places, const char *event)
{
    if (map_get(places, event))
        return arena_format(arena, "%s.0", (const char *)map_get(places, event));
    for (const char *at = event; *at; at++) {
        int digits = at == event || at[-1] == '.' ? (int)strspn(at, DECIMAL_DIGITS) : 0;
        if (!digits)
            continue;
        const char *first = arena_format(arena, "%.*s0", (int)(at - event), event),
                   *end = map_get(places, arena_format(arena, "%s:output", first)),
                   *within = map_get(places, arena_format(arena, "%s%s", first, at + digits));
        if (end && within)
            return arena_format(arena, "%s.%.*s.%s", end, digits, at, within);
    }
    return NULL;
}

static bool order_by_tree(Dump *dump, Error *error)
{
    Arena *arena = dump->arena;
    const char *path = tree_beside(arena, dump->files.items[0].path);
    Map places = {0};
    if (path_exists(path)) {
        Bytes bytes;
        if (!file_map(arena, path, &bytes, error))
            return false;
        const cJSON *tree = json_parse(arena, bytes, error);
        if (!tree)
            return FAIL_AT(error, "%s", path);
        number_calls(arena, tree, &places, &(size_t){0});
    }
    EACH (file, dump->files) {
        const char *key = file->key, *side = strrchr(key, ':'),
                   *event = arena_substring(arena, key, (size_t)(side - key) + strcspn(side, ".")),
                   *place = place_of(arena, &places, event);
        if (!same(tree_beside(arena, file->path), path))
            return FAIL(error, "%s and %s are of two models; dump each into a folder of its own",
                        dump->files.items[0].path, file->path);
        dump->lacks_order |= !place;
        file->order = arena_format(arena, "%s.%s", place ? place : "last", file->order);
    }
    return true;
}

const DumpLayout TRANSFORMERS_LAYOUT = {place_file, ".safetensors", .arrange = order_by_tree};
