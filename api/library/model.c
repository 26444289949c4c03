// Loading, printing, saving and rewriting a model that the host keeps between calls.
#include "api/library/model.h"

#include "ir/load.h"
#include "ir/snapshot.h"
#include "ir/text/ir_text.h"
#include "runtime/infer.h"

#include <stdlib.h>

typedef struct Loading {
    const char *path;
    irlens_model **result;
} Loading;

typedef struct Printing {
    const irlens_model *model;
    char **result;
    Text text;
} Printing;

typedef struct Order {
    irlens_model *model;
    const char *text; // a path, or the passes
} Order;

Model *call_model(Invocation *call, const irlens_model *model, const char *name)
{
    if (call_needs(call, model, name) && model->is_broken)
        error_set(&call->error, "%s: a pass failed on this model; load it again", model->ir->path);
    if (!model || model->is_broken)
        return NULL;
    readings_carry_on(&model->readings);
    return readings_hold(&call->error) ? model->ir : NULL;
}

static ExitCode load(Invocation *call, void *arguments)
{
    const Loading *job = arguments;
    if (!call_needs(call, job->path, "path") || !call_needs(call, job->result, "model"))
        return EXIT_ERROR;
    irlens_model *model = *job->result = memory_resize(NULL, sizeof *model);
    *model = (irlens_model){0};
    readings_note_in(&model->readings);
    model->ir = model_load(job->path, &call->error);
    return clean_if(readings_hold(&call->error) && model->ir);
}

irlens_status irlens_model_load(irlens_context *context, const char *path, irlens_model **model)
{
    if (model)
        *model = NULL;
    irlens_status status = call_run(context, NULL, load, &(Loading){path, model});
    if (model && status == IRLENS_ERROR) {
        irlens_model_free(*model);
        *model = NULL;
    }
    return status;
}

void irlens_model_free(irlens_model *model)
{
    if (!model)
        return;
    model_free(model->ir);
    arena_free(&model->readings.arena);
    free(model);
}

// As `dump` prints a file, and as `opt` prints what the passes have left.
static ExitCode print(Invocation *call, void *arguments)
{
    Printing *job = arguments;
    Model *model = call_model(call, job->model, "model");
    if (!model || !call_needs(call, job->result, "text"))
        return EXIT_ERROR;
    if (!model->is_text && !job->model->is_rewritten) {
        model = own_model(call, model_snapshot(model));
        model_infer_types(model, &call->cpu, (Inference){0});
    }
    ir_print(&job->text, model);
    return EXIT_CLEAN;
}

irlens_status irlens_model_print(irlens_context *context, irlens_model *model, char **text)
{
    Printing job = {model, text};
    irlens_status status = call_run(context, &(Command){.flags = ""}, print, &job);
    if (status == IRLENS_ERROR)
        text_free(&job.text);
    if (text)
        *text = job.text.chars;
    return status;
}

void irlens_text_free(char *text)
{
    text_free(&(Text){text});
}

static ExitCode save(Invocation *call, void *arguments)
{
    const Order *order = arguments;
    const char *path = order->text;
    Model *model = call_model(call, order->model, "model");
    if (!model || !call_needs(call, path, "path"))
        return EXIT_ERROR;
    return clean_if(model_reads(model, path)
                        ? FAIL(&call->error, "%s: this is one of the model's own files", path)
                        : model_save(model, path, &call->error));
}

irlens_status irlens_model_save(irlens_context *context, irlens_model *model, const char *path)
{
    return call_run(context, NULL, save, &(Order){model, path});
}

static ExitCode rewrite(Invocation *call, void *arguments)
{
    const Order *order = arguments;
    Model *model = call_model(call, order->model, "model");
    Pipeline pipeline;
    if (!model || !pipeline_parse(&call->arena, order->text, &pipeline, &call->error) ||
        !model_require_arguments(model, &call->error) ||
        !model_require_unchanged_weights(model, &call->error))
        return EXIT_ERROR;

    order->model->is_rewritten = order->model->is_broken = true;
    call->model = model;
    bool ran = run_passes(call, &pipeline);
    order->model->is_broken = !ran;
    return clean_if(ran);
}

irlens_status irlens_model_run_passes(irlens_context *context, irlens_model *model,
                                      const char *passes)
{
    return call_run(context, &(Command){.flags = "--dump-dir --dump-changed"}, rewrite,
                    &(Order){model, passes});
}
