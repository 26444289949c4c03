#include "runtime/run.h"
#include "cli/cli.h"
#include "ir/load.h"

static bool get_inputs(Invocation *call)
{
    if (!inputs_are_supported(call->model, &call->error))
        return false;
    if (call->inputs)
        return tensor_set_load(&call->tensors, call->inputs, &call->error);
    call->tensors.path = call->model->path;
    return inputs_generate(call->model, &call->backend, (uint64_t)call->seed, &call->tensors,
                           &call->warnings, &call->error);
}

static ExitCode run(Invocation *call)
{
    Error *error = &call->error;
    if (!call->output)
        error_set(error, "run needs -o OUT.safetensors, to write the outputs to");
    TensorSet results = {0};
    bool done =
        call->output && tensor_set_can_save(call->output, error) && load_model(call) &&
        model_require_weight_files(call->model, error) && get_inputs(call) &&
        protect_inputs(call) &&
        model_run(call->model, &call->backend, &call->tensors, call->all, &results, error) &&
        tensor_set_save(&results, call->output, error);
    tensor_set_free(&results);
    return done ? EXIT_CLEAN : EXIT_ERROR;
}

const Command RUN_COMMAND = {"run", "MODEL", "execute on the reference runtime",
                             "-o --inputs --all --seed --shape --dim", run};
