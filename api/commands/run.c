// `run`: computes a model on the reference runtime, step by step, and saves the results.
#include "runtime/run.h"
#include "api/invocation.h"
#include "ir/base/extension.h"
#include "ir/diff/identity.h"
#include "ir/load.h"
#include "ir/tensorio/test_data.h"
#include "report/omissions.h"

typedef struct Running {
    Invocation *call;
    TensorSteps *inputs, *results;
    const char *device;
} Running;

static bool get_inputs(Running *job)
{
    Invocation *call = job->call;
    if (!interface_is_supported(call->model, &call->error))
        return false;
    job->inputs = call->inputs ? load_inputs(call, call->model) : own_steps(call);
    if (call->inputs)
        return job->inputs;
    job->inputs->path = call->model->path;
    return inputs_generate(call->model, &call->cpu, (uint64_t)call->seed,
                           tensor_steps_add(job->inputs), &call->warnings, &call->error);
}

static bool run_on(void *context, const Backend *backend, Error *error)
{
    Running *job = context;
    Invocation *call = job->call;
    job->device = arena_string(&call->arena, backend->name);
    size_t count = job->inputs->sets.count;
    bool ran = true;
    for (size_t i = 0; ran && i < count && !backend_failed(backend); i++) {
        call->progress = (Progress){i, count};
        const TensorSet *inputs = job->inputs->sets.items[i];
        TensorSet *results = tensor_steps_add(job->results);
        results->step = inputs->step;
        ran = call->inputs_only
                  ? model_take_inputs(call->model, backend, inputs, results, error)
                  : model_run(call->model, backend, inputs, call->all, results, error);
        if (!ran && count > 1)
            error_locate(error, "step %lld", (long long)inputs->step);
    }
    if (backend_failed(backend))
        tensor_steps_free(job->results);
    return ran;
}

static void say_what_was_written(const Running *job)
{
    Text *line = &job->call->printed;
    size_t count = 0;
    EACH (set, job->results->sets)
        count += (*set)->tensors.count;
    text_format(line, "wrote %zu tensor%s", count, plural((int64_t)count));
    if (job->results->sets.count > 1)
        text_format(line, " in %zu steps", job->results->sets.count);
    text_format(line, ", computed on %s", job->device);
    Text gaps = {0};
    put_omissions_briefly(&gaps, &job->inputs->omissions);
    put_line(line, "%s", finish_unmarked(&gaps, &job->call->arena));
}

static bool has_output(Invocation *call)
{
    if (!call->output)
        return FAIL(&call->error, "run needs -o, to write the outputs to: a .safetensors, .npz or "
                                  ".json file, or a folder");
    return tensor_file_capacity(call->output) || path_is_folder(call->output) ||
           require_fitting_name(call->output, "",
                                "name a .safetensors, .npz or .json file, or a folder",
                                &call->error);
}

static bool output_has_room(const Running *job)
{
    Invocation *call = job->call;
    size_t count = job->inputs->sets.count, capacity = tensor_file_capacity(call->output);
    return !capacity || count <= capacity ||
           FAIL(&call->error,
                "%s: this format holds one step, and %s has %zu; choose one with --step, or write "
                "a .json file or a folder",
                call->output, call->inputs, count);
}

// The results name no file, so that they can still be held against a later rewrite of the graph.
// Outputs alone have no digests, so that equivalent graphs write the same bytes.
static void note_model(const Running *job)
{
    const char *digests = model_digests(&job->call->arena, job->call->model, NULL);
    EACH (set, job->results->sets)
        map_put(&(*set)->arena, &(*set)->metadata, DIGESTS_KEY, digests);
}

static bool save(const Running *job)
{
    Invocation *call = job->call;
    if (call->all && !call->inputs_only)
        note_model(job);
    return tensor_file_capacity(call->output)
               ? tensor_steps_save(job->results, call->output, &call->error)
               : test_data_save(job->results, call->model->graph, job->inputs, call->output,
                                &call->error);
}

static ExitCode run(Invocation *call)
{
    Running job = {call, .results = own_steps(call)};
    bool done = has_output(call) && load_model(call) &&
                model_require_weight_files(call->model, &call->error) && get_inputs(&job) &&
                output_has_room(&job) && protect_inputs(call) && compute(call, run_on, &job) &&
                save(&job);
    if (done && !call->quiet)
        say_what_was_written(&job);
    return done ? exit_code_of_omissions(call, &job.inputs->omissions) : EXIT_ERROR;
}

const Command RUN_COMMAND = {
    "run", "MODEL", "execute on the reference runtime",
    "-o --inputs --inputs-only --all --allow-partial --seed --dim " TENSOR_FLAG_NAMES, run};
