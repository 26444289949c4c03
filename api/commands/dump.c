// `dump`: a model, or a part of it, as IR text or in one of the other views.
#include "api/options/again.h"
#include "ir/autodeploy/autodeploy.h"
#include "ir/base/extension.h"
#include "ir/diff/identity.h"
#include "ir/outline/part.h"
#include "report/dump_text.h"
#include "report/graph_views.h"
#include "runtime/infer.h"

enum { AROUND_STEPS = 3 };

// One of the flags that only IR text has a form for, or NULL.
static const char *text_view_flag(const Invocation *call)
{
    return call->fold            ? "--fold"
           : call->idioms        ? "--idioms"
           : call->operand_types ? "--operand-types"
           : call->summary       ? "--summary"
           : call->max_tokens    ? "--max-tokens"
                                 : NULL;
}

static const char *other_form_flag(const Invocation *call)
{
    return call->format == FORMAT_JSON       ? "--format json"
           : call->format == FORMAT_DOT      ? "--format dot"
           : call->style == STYLE_AUTODEPLOY ? "--style autodeploy"
                                             : NULL;
}

static bool refuse_pair(Invocation *call, const char *a, const char *b)
{
    return !a || !b || FAIL(&call->error, "%s does not go with %s; leave one out", a, b);
}

static bool flags_agree(Invocation *call)
{
    const char *view = text_view_flag(call), *form = other_form_flag(call);
    if ((view || form) && call->output && has_extension(call->output, "onnx pt2"))
        return FAIL(&call->error, "%s: %s writes text; choose another name for -o", call->output,
                    view ? view : form);
    const char *part = call->scopes.count ? "--scope" : call->around.count ? "--around" : view;
    return refuse_pair(call, call->digests ? "--digests" : NULL, part) &&
           refuse_pair(call, call->digests && call->format != FORMAT_JSON ? "--digests" : NULL,
                       form) &&
           refuse_pair(call, view, form) &&
           refuse_pair(call, call->fold || call->idioms || call->operand_types ? view : NULL,
                       call->summary ? "--summary" : NULL) &&
           refuse_pair(call, call->format ? form : NULL, call->style ? "--style autodeploy" : NULL);
}

// Cuts the model to the nodes that --scope and --around ask for.
static bool cut(Invocation *call, DumpStyle *style)
{
    Model *model = call->model;
    size_t count = model->graph->nodes.count;
    bool *keep = NEW_ARRAY(&call->arena, bool, count);
    size_t *steps = NEW_ARRAY(&call->arena, size_t, count);
    for (size_t i = 0; i < count; i++)
        steps[i] = FAR;
    EACH (glob, call->scopes)
        if (!select_scope(model, *glob, keep, &call->error))
            return false;
    EACH (value, call->around)
        if (!measure_from_value(model, *value, steps, &call->error))
            return false;
    for (size_t i = 0; i < count; i++)
        keep[i] |= steps[i] <= AROUND_STEPS;

    Model part = model_part(&model->arena, model, keep);
    if (!part.graph->nodes.count)
        return FAIL(&call->error, "%s: no node uses '%s'", model->path, call->around.items[0]);
    for (size_t i = 0, kept = 0; kept < part.graph->nodes.count; i++)
        if (model->graph->nodes.items[i] == part.graph->nodes.items[kept])
            steps[kept++] = steps[i];
    EACH (input, part.graph->inputs)
        (*input)->producer = NULL;
    model->graph = part.graph;
    model->functions = part.functions;

    Text flags = {0};
    add_part_flags(&flags, call);
    style->cuts = text_finish(&flags, &call->arena);
    style->steps = call->around.count ? steps : NULL;
    return true;
}

static bool write_view(Invocation *call, const DumpStyle *style)
{
    Text text = {0};
    if (call->format == FORMAT_JSON)
        report_graph_json(&text, call->model);
    else if (call->format == FORMAT_DOT)
        report_graph_dot(&text, call->model);
    else if (call->style == STYLE_AUTODEPLOY)
        autodeploy_print(&text, call->model);
    else
        report_dump_text(&text, call->model, style);
    return write_result(call, &text);
}

static bool write_digests(Invocation *call)
{
    Text text = {0};
    text_format(&text, "%s\n", model_digests(&call->arena, call->model, call->model->path));
    return write_result(call, &text);
}

static ExitCode dump(Invocation *call)
{
    if (!flags_agree(call) || !load_model(call) || !protect_inputs(call) ||
        !compute(call, NULL, NULL))
        return EXIT_ERROR;
    if (call->digests)
        return write_digests(call) ? EXIT_CLEAN : EXIT_ERROR;
    // IR text is printed as it was written, so that it comes back the same.
    if (!call->model->is_text || call->sizes.dims.count || call->sizes.shapes.count)
        model_infer_types(call->model, &call->cpu, (Inference){0});
    DumpStyle style = {call->fold,
                       call->summary,
                       call->operand_types,
                       call->max_tokens,
                       command_again(call),
                       "",
                       .by_idioms = call->idioms};
    // Before the cut, as a layer's rotary base and mask are made outside it. Someone who names a
    // value wants its nodes.
    if (call->idioms || (call->max_tokens && !call->summary && !call->around.count))
        style.idioms = find_idioms(&call->arena, call->model);
    if ((call->scopes.count || call->around.count) && !cut(call, &style))
        return EXIT_ERROR;
    bool is_view = text_view_flag(call) || other_form_flag(call);
    return (is_view ? write_view(call, &style) : write_model(call)) ? EXIT_CLEAN : EXIT_ERROR;
}

const Command DUMP_COMMAND = {
    "dump",
    "MODEL",
    "print the IR",
    "-o --format --fold --idioms --scope --around --operand-types --summary "
    "--digests --style --max-tokens --shape --dim",
    dump,
    "text json dot"};
