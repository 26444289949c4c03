// The name after -o chooses a report's format, unless --format has.
#include "api/invocation.h"
#include "ir/base/extension.h"

static const struct {
    const char *name, *extensions;
} NAMED_FORMATS[] = {
    {"text", "txt log irl"}, {"json", "json"},     {"markdown", "md markdown"},
    {"dot", "dot gv"},       {"html", "html htm"}, {"junit", "xml"},
};

bool choose_format_by_output_name(Invocation *call)
{
    const char *path = call->output, *formats = call->command->formats;
    // A model's own extensions are for model_save to judge.
    if (!path || !formats || (call->command == &DUMP_COMMAND && has_extension(path, "onnx pt2")))
        return true;
    // One that exists may be an input, which is the more useful thing to hear. If it is not,
    // write_result refuses it.
    if (names_a_binary_format(path) ? path_exists(path) : call->has_format)
        return true;
    Text written = {0};
    for (size_t i = 0; i < COUNT_OF(NAMED_FORMATS); i++) {
        if (word_index(formats, NAMED_FORMATS[i].name) < 0)
            continue;
        text_format(&written, "%s%s", written.length ? " " : "", NAMED_FORMATS[i].extensions);
        if (has_extension(path, NAMED_FORMATS[i].extensions))
            call->format = word_index(FORMAT_CHOICES, NAMED_FORMATS[i].name);
    }
    const char *extensions = text_finish(&written, &call->arena);
    return require_fitting_name(
        path, extensions, arena_format(&call->arena, "end the name in one of: %s", extensions),
        &call->error);
}
