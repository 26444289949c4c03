// `show`: the shapes, statistics and values of a set of tensors.
#include "report/show.h"
#include "api/commands/document.h"

#include <fnmatch.h>

// A name may hold what a glob takes as special.
static bool matches(const char *glob, const char *name)
{
    return same(glob, name) || fnmatch(glob, name, 0) == 0;
}

static bool is_chosen(Invocation *call, const char *name, Map *used)
{
    bool chosen = false;
    EACH (glob, call->tensor.values)
        if (matches(*glob, name)) {
            map_put(&call->arena, used, *glob, *glob);
            chosen = true;
        }
    return chosen;
}

// What is dequantised is kept only if its values are to be printed.
static ShownTensor measure(Arena *arena, const NamedTensor *tensor, int64_t step, bool in_detail)
{
    Arena scratch = {0};
    const Data *data = data_dequantised(in_detail ? arena : &scratch, tensor->data);
    ShownTensor shown = {step, tensor->name, in_detail ? data : tensor->data,
                         data_is_readable(data)};
    if (shown.is_measured)
        shown.statistics = statistics_of(&data->view);
    shown.in_detail = in_detail && shown.is_measured;
    if (shown.in_detail)
        shown.histogram = value_histogram_of(&data->view, &shown.statistics);
    arena_free(&scratch);
    return shown;
}

static ExitCode show(Invocation *call)
{
    const TensorSteps *steps = load_steps_in_blocks(call, call->operands[0]);
    if (!steps)
        return EXIT_ERROR;
    Showing showing = {.steps = steps->sets.count};
    tensor_steps_list_omissions(steps, &call->arena, &showing.omissions);
    bool in_detail = call->tensor.values.count;
    Map used = {0};
    for (size_t step = 0; step < steps->sets.count; step++)
        EACH (tensor, steps->sets.items[step]->tensors)
            if (!in_detail || is_chosen(call, tensor->name, &used))
                PUSH(&call->arena, showing.tensors,
                     measure(&call->arena, tensor, steps->sets.items[step]->step, in_detail));
    EACH (glob, call->tensor.values)
        if (!map_get(&used, *glob))
            return REFUSE(call,
                          "%s: no tensor's name matches '%s'; leave out --values to list them",
                          steps->path, *glob);
    Document *document = document_for(call);
    if (call->format == FORMAT_JSON)
        json_of_show(document, &showing);
    else
        document_of_showing(document, &showing);
    return write_document(call, document, exit_code_of_omissions(call, &showing.omissions));
}

const Command SHOW_COMMAND = {"show",
                              "TENSORS",
                              "shapes, statistics and values",
                              "-o --format --values --allow-partial " TENSOR_FLAG_NAMES,
                              show,
                              "text json"};
