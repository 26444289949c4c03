#include "cli/cli.h"
#include "cli/report/diff_report.h"
#include "ir/autodeploy/autodeploy.h"
#include "ir/load.h"

// The place of the input of that name, or SIZE_MAX.
static size_t input_place(const Model *model, const char *name)
{
    const Values *inputs = &model->graph->inputs;
    for (size_t i = 0; i < inputs->count; i++)
        if (same(inputs->items[i]->name, name))
            return i;
    return SIZE_MAX;
}

// An input that `model` calls otherwise is found by its place in `other`.
static bool apply_shape(Invocation *call, Model *model, const Model *other, NamedShape given)
{
    size_t place = input_place(other, given.name);
    if (input_place(model, given.name) == SIZE_MAX && place < model->graph->inputs.count)
        given.name = model->graph->inputs.items[place]->name;
    return model_apply_sizes(model, &(Sizes){.shapes = {&given, 1}}, &call->error);
}

// A named size need be in only one of the two, since the other may have it fixed.
static bool apply_sizes(Invocation *call, Model *a, Model *b)
{
    EACH (given, call->sizes.dims) {
        Error in_a = {0}, in_b = {0};
        Sizes one = {.dims = {given, 1}};
        model_apply_sizes(a, &one, &in_a);
        if (!model_apply_sizes(b, &one, &in_b) && in_a.failed)
            return FAIL(&call->error, "%s", in_a.text);
    }
    EACH (given, call->sizes.shapes)
        if (!apply_shape(call, a, b, *given) || !apply_shape(call, b, a, *given))
            return false;
    return true;
}

// This run again, without its limit.
static const char *whole_command(Invocation *call)
{
    Text text = {0};
    text_add(&text, "irlens diff");
    for (int i = 0; i < 2; i++) {
        text_add(&text, call->operands[i][0] == '-' ? " ./" : " ");
        text_add_shell_word(&text, call->operands[i]);
    }
    EACH (given, call->sizes.dims) {
        text_add(&text, " --dim ");
        text_add_shell_word(&text, given->name);
        text_format(&text, "=%lld", (long long)given->size);
    }
    EACH (given, call->sizes.shapes) {
        text_add(&text, " --shape ");
        text_add_shell_word(&text, given->name);
        text_add(&text, "=");
        for (int axis = 0; axis < given->shape.rank; axis++)
            text_format(&text, "%s%lld", axis ? "x" : "", (long long)given->shape.dims[axis]);
    }
    text_add(&text, call->format == FORMAT_JSON ? " --format json" : "");
    return text_finish(&text, &call->arena);
}

static bool write_report(Invocation *call, const GraphDiff *diff)
{
    Text text = {0};
    DiffStyle style = {wants_color(call), call->quiet, call->max_tokens, whole_command(call)};
    if (call->format == FORMAT_JSON) {
        json_print(&text, report_diff_json(&call->arena, diff, &style), true);
        text_add_char(&text, '\n');
    } else if (call->format == FORMAT_MARKDOWN) {
        report_diff_markdown(&text, diff, &style);
    } else {
        report_diff_text(&text, diff, &style);
    }
    return write_result(call, &text);
}

static ExitCode compare(Invocation *call, Model *a, Model *b)
{
    if (!apply_sizes(call, a, b))
        return EXIT_ERROR;
    if (model_is_from_autodeploy(a) || model_is_from_autodeploy(b))
        warn(&call->warnings, AUTODEPLOY_CAVEAT);
    GraphDiff diff;
    model_diff(a, b, &diff);
    ExitCode code = diff.changes.count                              ? EXIT_FINDINGS
                    : diff.uncompared.count && !call->allow_partial ? EXIT_INCOMPLETE
                                                                    : EXIT_CLEAN;
    code = write_report(call, &diff) ? code : EXIT_ERROR;
    diff_free(&diff);
    return code;
}

// Leaves it as the invocation's model.
static Model *load_operand(Invocation *call, const char *path)
{
    call->model = model_load(path, &call->error);
    return call->model && protect_inputs(call) ? call->model : NULL;
}

static ExitCode diff(Invocation *call)
{
    if (!call->operands[1])
        return diff_history(call);
    if (call->value) {
        error_set(&call->error, "--value goes with a folder of dumps, and not with two graphs");
        return EXIT_ERROR;
    }
    Model *a = load_operand(call, call->operands[0]);
    if (!a)
        return EXIT_ERROR;
    Model *b = load_operand(call, call->operands[1]);
    ExitCode code = b ? compare(call, a, b) : EXIT_ERROR;
    model_free(a);
    return code;
}

const Command DIFF_COMMAND = {"diff",
                              "A [B]",
                              "what changed between two graphs, or along a folder of dumps",
                              "-o --format --value --max-tokens --shape --dim --allow-partial",
                              diff,
                              "text json markdown"};
