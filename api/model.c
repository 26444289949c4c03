#include "api/model.h"

#include "ir/load.h"
#include "ir/snapshot.h"
#include "ir/text/ir_text.h"
#include "passes/dump_folder.h"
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

Model *call_model(Call *call, const irlens_model *model, const char *name)
{
    if (call_needs(call, model, name) && model->is_spoilt)
        error_set(&call->error, "%s: a pass failed on this model; load it again", model->ir->path);
    if (!model || model->is_spoilt)
        return NULL;
    readings_carry_on(&model->readings);
    return readings_hold(&call->error) ? model->ir : NULL;
}

static void release_model(void *slot)
{
    model_free(*(Model **)slot);
}

Model **call_own_model(Call *call)
{
    return call_own(call, sizeof(Model *), release_model);
}

Model *call_snapshot(Call *call, const Model *model)
{
    Model **slot = call_own_model(call);
    return *slot = model_snapshot(model);
}

static ExitCode load(Call *call, void *arguments)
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
    irlens_status status = call_run(context, load, &(Loading){path, model});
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
static ExitCode print(Call *call, void *arguments)
{
    Printing *job = arguments;
    Model *model = call_model(call, job->model, "model");
    if (!model || !call_needs(call, job->result, "text"))
        return EXIT_ERROR;
    if (!model->is_text && !job->model->is_rewritten) {
        model = call_snapshot(call, model);
        model_infer_types(model, &call->cpu, (Inference){0});
    }
    ir_print(&job->text, model);
    return EXIT_CLEAN;
}

irlens_status irlens_model_print(irlens_context *context, irlens_model *model, char **text)
{
    Printing job = {model, text};
    irlens_status status = call_run(context, print, &job);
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

static ExitCode save(Call *call, void *arguments)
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
    return call_run(context, save, &(Order){model, path});
}

static void dump_after_pass(void *folder, Model *model, const PassReport *report)
{
    if (folder)
        dump_folder_add(folder, model, report);
}

static void release_dumps(void *folder)
{
    dump_folder_free(folder);
}

static ExitCode run_passes(Call *call, void *arguments)
{
    const Order *order = arguments;
    Model *model = call_model(call, order->model, "model");
    Pipeline pipeline;
    if (!model || !pipeline_parse(&call->arena, order->text, &pipeline, &call->error) ||
        !model_require_arguments(model, &call->error) ||
        !model_require_unchanged_weights(model, &call->error))
        return EXIT_ERROR;

    order->model->is_rewritten = order->model->is_spoilt = true;
    const char *dump_dir = call->options->dump_dir.chars;
    DumpFolder *folder = dump_dir ? call_own(call, sizeof *folder, release_dumps) : NULL;
    if (folder)
        dump_folder_open(folder, dump_dir, model, &call->warnings);
    bool ran = pipeline_run(&pipeline, model, &call->cpu, (PassObserver){dump_after_pass, folder},
                            &call->warnings, &call->error);
    if (folder)
        dump_folder_close(folder, model);
    order->model->is_spoilt = !ran;
    return clean_if(ran);
}

irlens_status irlens_model_run_passes(irlens_context *context, irlens_model *model,
                                      const char *passes)
{
    return call_run(context, run_passes, &(Order){model, passes});
}
