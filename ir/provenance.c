// A trace has the frames of whatever wrapped the model, and Dynamo spells a module's path as the
// Python expression that reached it. Neither is anything that the model's author wrote or can open.
#include "ir/provenance.h"

#include <stdlib.h>

// From the least to the most telling.
typedef enum Author { BY_TRACER, BY_PYTORCH, BY_MODEL } Author;

static Author author_of(const char *path)
{
    static const char *const TRACERS[] = {
        "<eval_with_key>",  "<frozen ",      "/contextlib.py",   "/onnxscript/",
        "/torch/_",         "/torch/fx/",    "/torch/export/",   "/torch/onnx/",
        "/torch/autograd/", "/torch/utils/", "/torch/overrides", "/torch/nn/modules/module.py"};
    for (size_t i = 0; i < COUNT_OF(TRACERS); i++)
        if (strstr(path, TRACERS[i]))
            return BY_TRACER;
    return strstr(path, "/torch/") ? BY_PYTORCH : BY_MODEL;
}

const char *source_line_from_trace(Model *model, const char *trace)
{
    static const char OPENING[] = "File \"", MIDDLE[] = "\", line ";
    Arena scratch = {0};
    const char *best = NULL;
    Author best_author = BY_PYTORCH;
    for (const char *at = trace; (at = strstr(at, OPENING));) {
        at += strlen(OPENING);
        size_t length = strcspn(at, "\"\n");
        if (!starts_with(at + length, MIDDLE))
            continue;
        const char *number = at + length + strlen(MIDDLE);
        if (!is_digit(*number)) // Python writes None for code that has no line
            continue;
        char *path = arena_substring(&scratch, at, length);
        for (char *c = path; (c = strchr(c, '\\'));)
            *c = '/';
        Author author = author_of(path);
        if (author >= best_author) {
            best =
                arena_format(&scratch, "%s:%lld", after_last(path, '/'), strtoll(number, NULL, 10));
            best_author = author;
        }
    }
    const char *line = best ? model_intern(model, best) : NULL;
    arena_free(&scratch);
    return line;
}

// The names and indices of the expression, in order. A slice of a list of layers is the list.
static const char *plain_path(Arena *arena, const char *expression)
{
    static const char PUNCTUATION[] = ".,[]()' ";
    Text path = {0};
    for (const char *at = expression; *(at += strspn(at, PUNCTUATION));) {
        const char *word = arena_substring(arena, at, strcspn(at, PUNCTUATION));
        at += strlen(word);
        bool is_root =
            !path.length && (*at == '[' ? word_index("L G", word) >= 0 : same(word, "self"));
        if (*at == '(' && same(word, "slice"))
            at += strcspn(at, ")");
        else if (*at != '(' && !is_root && !same(word, "_modules"))
            text_format(&path, "%s%s", path.length ? "." : "", word);
    }
    return text_finish(&path, arena);
}

const Scope *scope_from_trace(Model *model, const char *path, const char *class_path)
{
    Arena scratch = {0};
    bool is_expression = strstr(path, "L['") || strstr(path, "G['") || strstr(path, "_modules['") ||
                         strstr(path, "slice(");
    bool is_wrapper = starts_with(class_path, "torch.export.") ||
                      starts_with(class_path, "torch._") || starts_with(class_path, "torch.fx.");
    const Scope *scope = model_scope(model, is_expression ? plain_path(&scratch, path) : path,
                                     is_wrapper ? "" : after_last(class_path, '.'));
    arena_free(&scratch);
    return scope;
}

const char *weight_path_from_trace(Arena *arena, const char *name)
{
    static const char *const JOINTS[] = {"_modules_", "_parameters_", "_buffers_"};
    if (!(starts_with(name, "l_") || starts_with(name, "g_")) || !ends_with(name, "_") ||
        !(strstr(name, "_parameters_") || strstr(name, "_buffers_")))
        return name;
    Text path = {0};
    for (const char *at = name + strlen(starts_with(name, "l_self_") ? "l_self" : "l_"); at[1];) {
        size_t joint = 0;
        for (size_t i = 0; i < COUNT_OF(JOINTS); i++)
            if (starts_with(at, JOINTS[i]) && at[strlen(JOINTS[i])])
                joint = strlen(JOINTS[i]);
        if (!joint || path.length)
            text_add_bytes(&path, joint ? "." : at, 1);
        at += MAX(joint, 1);
    }
    return text_finish(&path, arena);
}
