#include "cli/cli.h"
#include "ir/base/extension.h"
#include "ir/base/readings.h"
#include "ir/load.h"
#include "ir/text/ir_text.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

void complain(const char *kind, const char *text)
{
    progress_erase();
    Text line = {0};
    text_add_printable(&line, text);
    fprintf(stderr, "irlens: %s: %s\n", kind, line.chars ? line.chars : "");
    text_free(&line);
}

// A text is printed as it was written, unless its relative paths would then lead astray.
static bool prints_to_another_folder(Invocation *call)
{
    char path[PATH_MAX];
    return call->output || (!path_is_stream("/dev/stdout") && realpath("/dev/stdout", path) &&
                            !paths_are_one_file(path_folder(&call->arena, path),
                                                path_folder(&call->arena, call->model->path)));
}

bool load_model(Invocation *call)
{
    call->model = model_load(call->operands[0], &call->error);
    if (call->model && call->model->spellings.count && prints_to_another_folder(call))
        call->model->spellings = (Map){0};
    return call->model && model_apply_sizes(call->model, &call->sizes, &call->error);
}

bool load_one_input_set(Invocation *call, const Model *model)
{
    TensorSteps steps = {0};
    bool loaded =
        load_inputs(call, model, &steps) && tensor_set_adopt(&call->tensors, &steps, &call->error);
    tensor_steps_free(&steps);
    return loaded;
}

static bool do_nothing(void *context, const Backend *backend, Error *error)
{
    (void)context;
    (void)backend;
    (void)error;
    return true;
}

bool compute(Invocation *call, Job job, void *context)
{
    if (!job && call->device.kind != DEVICE_KIND_CUDA)
        return true;
    Backend host = call->cpu;
    host.watcher = progress_start(&call->progress, call->command->name, call->quiet);
    bool done = device_compute(call->device, &host, job ? job : do_nothing, context,
                               &call->warnings, &call->error);
    progress_erase();
    return done;
}

bool refuse_to_overwrite(Invocation *call)
{
    return FAIL(&call->error, "%s: this is one of the files being read; choose another name for -o",
                call->output);
}

bool protect_inputs(Invocation *call)
{
    return !call->output || !call->model || !model_reads(call->model, call->output) ||
           refuse_to_overwrite(call);
}

bool write_standard_output(Text *text, Error *error)
{
    if (readings_hold(error) &&
        ((text->length && fwrite(text->chars, 1, text->length, stdout) != text->length) ||
         fflush(stdout) != 0))
        error_set(error, "cannot write to standard output: %s", strerror(errno));
    text_free(text);
    return !error->failed;
}

bool write_result(Invocation *call, Text *text)
{
    if (!call->output)
        return write_standard_output(text, &call->error);
    if (names_a_binary_format(call->output))
        require_fitting_name(call->output, "", "this result is text", &call->error);
    else
        file_write(call->output, text->chars, text->length, &call->error);
    text_free(text);
    return !call->error.failed;
}

static void count_if_computed(void *context, Data *data, const char *owner)
{
    (void)owner;
    if (!data->file && data_is_readable(data))
        *(double *)context += (double)shape_count(&data->view.shape);
}

static void warn_of_long_text(Invocation *call)
{
    double elements = 0;
    model_each_data(call->model, count_if_computed, &elements);
    if (elements > 1e6)
        warn(&call->warnings,
             "the text will hold %.0f million computed weights, which takes long; -o FILE keeps "
             "them in a file beside it",
             elements / 1e6);
}

bool write_model(Invocation *call)
{
    if (call->output)
        return model_save(call->model, call->output, &call->error);
    if (!model_require_unchanged_weights(call->model, &call->error))
        return false;
    warn_of_long_text(call);
    Text text = {0};
    ir_print(&text, call->model);
    return write_standard_output(&text, &call->error);
}

ExitCode exit_code_of_omissions(const Invocation *call, const Omissions *omissions)
{
    return omissions->count && !call->allow_partial ? EXIT_INCOMPLETE : EXIT_CLEAN;
}

bool wants_color(const Invocation *call)
{
    if (call->color != COLOR_AUTO)
        return call->color == COLOR_ALWAYS;
    const char *refusal = getenv("NO_COLOR");
    return !call->output && isatty(STDOUT_FILENO) && !(refusal && refusal[0]) &&
           !same(getenv("TERM"), "dumb");
}
