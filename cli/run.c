#include "runtime/run.h"
#include "cli/cli.h"
#include "ir/load.h"
#include "ir/tensorio/test_data.h"

static bool get_inputs(Invocation *call)
{
    if (!interface_is_supported(call->model, &call->error))
        return false;
    if (call->inputs)
        return load_tensors(call, call->inputs, call->model);
    call->tensors.path = call->model->path;
    return inputs_generate(call->model, &call->cpu, (uint64_t)call->seed, &call->tensors,
                           &call->warnings, &call->error);
}

typedef struct Running {
    Invocation *call;
    TensorSet results;
    const char *device;
} Running;

static bool run_on(void *context, const Backend *backend, Error *error)
{
    Running *job = context;
    Invocation *call = job->call;
    job->device = arena_string(&call->arena, backend->name);
    bool ran = model_run(call->model, backend, &call->tensors, call->all, &job->results, error);
    if (backend_failed(backend))
        tensor_set_free(&job->results);
    return ran;
}

static bool say_what_was_written(const Running *job)
{
    Text line = {0};
    size_t count = job->results.tensors.count;
    text_format(&line, "wrote %zu tensor%s, computed on %s\n", count, plural((int64_t)count),
                job->device);
    return write_standard_output(&line, &job->call->error);
}

static bool has_output(Invocation *call)
{
    if (!call->output)
        return FAIL(&call->error,
                    "run needs -o OUT.safetensors or -o FOLDER, to write the outputs to");
    // These names are kept for their own formats.
    return !(ends_with(call->output, ".npz") || ends_with(call->output, ".json")) ||
           FAIL(&call->error,
                "%s: tensors are written as .safetensors, or as a folder of .pb files",
                call->output);
}

static bool save(const Running *job)
{
    Invocation *call = job->call;
    return tensor_set_can_save(call->output)
               ? tensor_set_save(&job->results, call->output, &call->error)
               : test_data_save(&job->results, call->model->graph, &call->tensors, call->output,
                                &call->error);
}

static ExitCode run(Invocation *call)
{
    Error *error = &call->error;
    Running job = {call};
    bool done = has_output(call) && load_model(call) &&
                model_require_weight_files(call->model, error) && get_inputs(call) &&
                protect_inputs(call) && compute(call, run_on, &job) && save(&job) &&
                (call->quiet || say_what_was_written(&job));
    tensor_set_free(&job.results);
    return done ? EXIT_CLEAN : EXIT_ERROR;
}

const Command RUN_COMMAND = {"run", "MODEL", "execute on the reference runtime",
                             "-o --inputs --all --seed --shape --dim", run};
