// SGLang's two layouts, as of its release 1.0.1.
//
// Its dumper saves {"value": ..., "meta": ...} for each tensor, under a name made of tags:
//
//     step=0___rank=0___dump_index=7___name=non_intrusive__model.norm.output___layer_id=3.pt
//
// Its older hook saves a dict by module path for each step, as Pass00000.pt in a rank's folder.
#include "ir/tensorio/dump_layout.h"

#include <inttypes.h>

enum { MOST_RANKS = 100 * 1000 }; // as MOST_RANK_DIGITS allows

static const char SEPARATOR[] = "___", GRADIENT[] = "grad__", HOOKED[] = "non_intrusive__",
                  PASS[] = "Pass";

// A value may hold underscores of its own, so only those before "word=" end it.
static char *end_of_tag(char *tag)
{
    for (char *at = tag; (at = strstr(at, SEPARATOR)); at++) {
        const char *word = at + strlen(SEPARATOR), *end = word;
        while (is_word_char(*end) && !starts_with(end, SEPARATOR))
            end++;
        if (end > word && *word != '_' && *end == '=')
            return at;
    }
    return NULL;
}

static Map cut_tags(Arena *arena, char *rest)
{
    Map tags = {0};
    while (rest) {
        char *end = end_of_tag(rest), *sign = strchr(rest, '=');
        if (!sign || (end && end < sign))
            return (Map){0};
        *sign = '\0';
        if (end)
            *end = '\0';
        map_put(arena, &tags, rest, sign + 1);
        rest = end ? end + strlen(SEPARATOR) : NULL;
    }
    return tags;
}

static bool parse_count(const char *text, int64_t limit, int64_t *count)
{
    return text && parse_int(text, count) && *count >= 0 && *count < limit;
}

// From "PATH.output.1" or "PATH.inputs.x". A module may be called "output" too, so the last counts.
static const char *key_of_hooked(Arena *arena, const char *name, bool is_gradient)
{
    const char *dotted = arena_format(arena, ".%s.", name), *mark = strstr(dotted, ".inputs.");
    bool is_input = mark;
    for (const char *at = dotted; !is_input && (at = strstr(at, ".output.")); at++)
        mark = at;
    if (!mark)
        return NULL;
    const char *part = strchr(mark + 1, '.');
    return arena_format(arena, "%.*s:%s%s%.*s", (int)MAX(mark - dotted - 1, 0), dotted + 1,
                        is_gradient ? "grad_" : "", is_input ? "input" : "output",
                        (int)strlen(part) - 1, part);
}

static const char *key_of_dumped(Arena *arena, const char *name, const char *layer)
{
    bool is_gradient = starts_with(name, GRADIENT);
    name += is_gradient ? strlen(GRADIENT) : 0;
    const char *key =
        starts_with(name, HOOKED) ? key_of_hooked(arena, name + strlen(HOOKED), is_gradient) : NULL;
    if (key)
        return key;
    key = layer ? arena_format(arena, "layers.%s.%s", layer, name) : name;
    return is_gradient ? arena_format(arena, "%s:grad", key) : key;
}

static bool place_dumped(Arena *arena, char *stem, DumpFile *file)
{
    Map tags = cut_tags(arena, stem);
    // Earlier releases call a step a forward pass.
    const char *step = map_get(&tags, map_get(&tags, "step") ? "step" : "forward_pass_id"),
               *name = map_get(&tags, "name");
    int64_t rank = 0;
    file->order = map_get(&tags, "dump_index");
    if (!name || !file->order || !parse_count(step, INT32_MAX, &file->step) ||
        !parse_count(map_get(&tags, "rank"), MOST_RANKS, &rank))
        return false;
    file->rank = (int)rank;
    file->key = key_of_dumped(arena, name, map_get(&tags, "layer_id"));
    return true;
}

static void note_world_size(TensorReader *r, const Pickled *meta)
{
    for (size_t i = 0; meta && meta->kind == PICKLE_DICT && i < meta->parts.count; i += 2) {
        const Pickled *key = meta->parts.items[i], *size = meta->parts.items[i + 1];
        if (key->kind == PICKLE_STRING && same(key->string, "world_size") &&
            size->kind == PICKLE_INT)
            reader_add_metadata(r, WORLD_SIZE_KEY,
                                arena_format(r->arena, "%" PRId64, size->integer));
    }
}

// Earlier releases save the value bare.
static const char *key_in_dumped(TensorReader *r, const char *key, const char *entry,
                                 const Pickled *value)
{
    if (!same(entry, "meta"))
        return same(entry, "value") ? key : arena_format(r->arena, "%s.%s", key, entry);
    note_world_size(r, value);
    return NULL;
}

const DumpLayout SGLANG_DUMPER_LAYOUT = {place_dumped, ".pt", .key_of_entry = key_in_dumped};

static bool place_pass(Arena *arena, char *stem, DumpFile *file)
{
    file->key = ":output";
    return starts_with(stem, PASS) && parse_count(stem + strlen(PASS), INT32_MAX, &file->step) &&
           same(stem, arena_format(arena, "%s%05" PRId64, PASS, file->step));
}

static const char *key_in_pass(TensorReader *r, const char *key, const char *entry,
                               const Pickled *value)
{
    static const char BATCH[] = ".forward_batch_info.", HANDED_ON[] = ".pp_proxy_tensors.";
    (void)value;
    const char *input = strstr(entry, BATCH), *output = strstr(entry, HANDED_ON);
    return input    ? arena_format(r->arena, ":input.%s", input + strlen(BATCH))
           : output ? arena_format(r->arena, "%.*s%s.%s", (int)(output - entry), entry, key,
                                   output + strlen(HANDED_ON))
                    : arena_format(r->arena, "%s%s", entry, key);
}

// The hook saves a pass as the decoder returns. The decoder's own result, and those of the root's
// other children, such as the logits, are then the first in the next file.
static bool is_late(const char *key)
{
    size_t length = strcspn(key, ".:");
    return length && key[length] == ':';
}

// "layers.3.attn.rope:output" as "layers..attn.rope:output".
static const char *in_any_layer(Arena *arena, const char *key)
{
    for (const char *at = key; (at = strchr(at, '.')); at++) {
        size_t digits = strspn(at + 1, DECIMAL_DIGITS);
        if (digits && at[digits + 1] == '.')
            return arena_format(arena, "%.*s.%s", (int)(at - key), key, at + digits + 1);
    }
    return key;
}

// A module that the layers share, as they do the rotary embedding, is hooked under each layer's
// name. Those names then follow one another, and all hold what its last call returned.
static Map find_shared(Arena *arena, const TensorSet *set)
{
    Map shared = {0}, recent = {0};
    const char *module = NULL;
    EACH (tensor, set->tensors) {
        const char *key = in_any_layer(arena, tensor->name),
                   *path = arena_substring(arena, key, strcspn(key, ":"));
        recent = same(path, module) ? recent : (Map){0};
        module = path;
        const NamedTensor *before = map_put(arena, &recent, key, tensor);
        if (before && data_equal(before->data, tensor->data)) {
            map_put(arena, &shared, before->name, before->name);
            map_put(arena, &shared, tensor->name, tensor->name);
        }
    }
    return shared;
}

static void mend_passes(TensorSteps *steps)
{
    TensorSet *before = NULL;
    EACH (each, steps->sets) {
        TensorSet *set = *each;
        Arena scratch = {0};
        Map shared = find_shared(&scratch, set);
        NamedTensors saved = set->tensors;
        set->tensors = (NamedTensors){0};
        set->by_name = (Map){0};
        bool are_late = set->step > 0;
        EACH (tensor, saved) {
            are_late = are_late && is_late(tensor->name);
            if (are_late && before && before->step == set->step - 1)
                tensor_set_add(before, tensor->name, tensor->data);
            else if (!are_late && !map_get(&shared, tensor->name))
                tensor_set_add(set, tensor->name, tensor->data);
        }
        arena_free(&scratch);
        before = set;
    }
}

const DumpLayout SGLANG_HOOK_LAYOUT = {place_pass, ".pt", .key_of_entry = key_in_pass,
                                       .mend = mend_passes};
