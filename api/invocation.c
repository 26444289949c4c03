// What the commands share: their operands, the device, and where a result goes.
#include "api/invocation.h"

#include "ir/base/extension.h"
#include "ir/base/readings.h"
#include "ir/load.h"
#include "ir/snapshot.h"
#include "ir/text/ir_text.h"
#include "ir/walk.h"

#define X(command) &(command),
static const Command *const ALL_COMMANDS[] = {COMMANDS(X)};
#undef X

const Command *find_command(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(ALL_COMMANDS); i++)
        if (same(ALL_COMMANDS[i]->name, name))
            return ALL_COMMANDS[i];
    return NULL;
}

static bool place_operands(Invocation *call, Strings given)
{
    const Command *command = call->command;
    int wanted = strchr(command->operands, ' ') ? 2 : 1;
    int required = call->help ? 0 : wanted - (strchr(command->operands, '[') != NULL);
    size_t used = 0;
    for (int i = 0; i < wanted; i++) {
        if (!call->operands[i] && used < given.count)
            call->operands[i] = given.items[used++];
        if (!call->operands[i] && i < required)
            return FAIL(&call->error, "an operand is missing: irlens %s %s", command->name,
                        command->operands);
    }
    return used == given.count || FAIL(&call->error, "'%s' is one operand too many: irlens %s %s",
                                       given.items[used], command->name, command->operands);
}

bool invocation_settle(Invocation *call, Strings operands)
{
    return place_operands(call, operands) && choose_format_by_output_name(call) &&
           (!call->max_tokens || (call->format != FORMAT_HTML && call->format != FORMAT_JUNIT) ||
            FAIL(&call->error, "--max-tokens does not go with --format html or junit"));
}

void *invocation_own(Invocation *call, size_t size, void (*release)(void *))
{
    void *object = arena_alloc(&call->arena, 1, size);
    arena_defer(&call->arena, release, object);
    return object;
}

void invocation_free(Invocation *call)
{
    text_free(&call->printed);
    tensor_set_free(&call->tensors);
    arena_free(&call->arena);
}

Model *own_model(Invocation *call, Model *model)
{
    if (model)
        arena_own(&call->arena, &model->arena);
    return model;
}

Model *open_operand(Invocation *call, int place, bool will_change)
{
    Model *lent = call->lent[place].model;
    if (!lent)
        return own_model(call, model_load(call->operands[place], &call->error));
    if (!will_change)
        return lent;
    Model *copy = own_model(call, model_snapshot(lent));
    EACH (file, lent->files)
        PUSH(&copy->arena, copy->files, *file);
    return copy;
}

// A text is printed as it was written, unless its relative paths would then lead astray.
static bool prints_to_another_folder(Invocation *call)
{
    return call->output ||
           (call->printed_to && !paths_are_one_file(path_folder(&call->arena, call->printed_to),
                                                    path_folder(&call->arena, call->model->path)));
}

bool load_model(Invocation *call)
{
    call->model = open_operand(call, 0, true);
    if (call->model && call->model->spellings.count && prints_to_another_folder(call))
        call->model->spellings = (Map){0};
    return call->model && model_apply_sizes(call->model, &call->sizes, &call->error);
}

bool load_one_input_set(Invocation *call, const Model *model)
{
    TensorSteps *steps = load_inputs(call, model);
    return steps && tensor_set_adopt(&call->tensors, steps, &call->error);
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
    host.watcher = call->watcher;
    return device_compute(call->device, &host, job ? job : do_nothing, context, &call->warnings,
                          &call->error);
}

bool refuse_to_overwrite(Invocation *call)
{
    return FAIL(&call->error, "%s: this is one of the files being read; choose another name for -o",
                call->output);
}

bool protect_file(Invocation *call, const char *path)
{
    return !call->output || !paths_are_one_file(path, call->output) || refuse_to_overwrite(call);
}

bool protect_inputs(Invocation *call)
{
    return !call->output || !call->model || !model_reads(call->model, call->output) ||
           refuse_to_overwrite(call);
}

static bool are_one_output(Arena *arena, const char *a, const char *b)
{
    return paths_are_one_file(a, b) ||
           (same(after_last(a, '/'), after_last(b, '/')) &&
            paths_are_one_file(path_folder(arena, a), path_folder(arena, b)));
}

bool protect_from_map(Invocation *call)
{
    const char *path = call->saved_map;
    if (!path)
        return true;
    bool is_read = readings_include(path) || (call->model && model_reads(call->model, path));
    if (is_read || (call->output && are_one_output(&call->arena, path, call->output)))
        return FAIL(&call->error, "%s: %s; choose another name for --save-map", path,
                    is_read ? "this is one of the files being read" : "-o names it too");
    return !names_a_binary_format(path) ||
           require_fitting_name(path, "", "a map is text", &call->error);
}

bool write_map(Invocation *call, Text *text)
{
    file_write(call->saved_map, text->chars, text->length, &call->error);
    text_free(text);
    return !call->error.failed;
}

void print_text(Invocation *call, Text *text)
{
    // The text of a model can be large, so the first is moved rather than copied.
    if (call->printed.chars)
        text_add_bytes(&call->printed, text->chars, text->length);
    else
        call->printed = *text, *text = (Text){0};
    text_free(text);
}

bool write_result(Invocation *call, Text *text)
{
    if (!call->output)
        print_text(call, text);
    else if (names_a_binary_format(call->output))
        require_fitting_name(call->output, "", "this result is text", &call->error);
    else
        file_write(call->output, text->chars, text->length, &call->error);
    text_free(text);
    return !call->error.failed;
}

static void warn_of_long_text(Invocation *call)
{
    double elements = 0;
    EACH_DATA (stored, call->model)
        if (!stored->data->file && data_is_readable(stored->data))
            elements += (double)shape_count(&stored->data->view.shape);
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
    ir_print(&call->printed, call->model);
    return true;
}

ExitCode exit_code_of_omissions(const Invocation *call, const Omissions *omissions)
{
    return omissions->count && !call->allow_partial ? EXIT_INCOMPLETE : EXIT_CLEAN;
}

bool wants_color(const Invocation *call)
{
    return call->color == COLOR_ALWAYS;
}
