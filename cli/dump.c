#include "cli/cli.h"
#include "runtime/infer.h"

static ExitCode dump(Invocation *call)
{
    if (!load_model(call) || !protect_inputs(call) || !compute(call, NULL, NULL))
        return EXIT_ERROR;
    // IR text is printed as it was written, so that it comes back the same.
    if (!call->model->is_text || call->sizes.dims.count || call->sizes.shapes.count)
        model_infer_types(call->model, &call->cpu, (Inference){0});
    return write_model(call) ? EXIT_CLEAN : EXIT_ERROR;
}

const Command DUMP_COMMAND = {"dump", "MODEL", "print the IR", "-o --shape --dim", dump};
