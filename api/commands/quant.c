// `quant`: takes tensors through number formats and back, and measures what each loses.
#include "api/commands/document.h"
#include "ir/load.h"
#include "report/quant_report.h"

#include <stdlib.h>

typedef struct Quantising {
    Invocation *call;
    const TensorSteps *steps; // NULL if only a model is read
    Subjects found;
    QuantReport report;
    TensorSet results; // only if they are to be saved
} Quantising;

static bool flags_are_complete(Invocation *call)
{
    const char *save = call->quant.save;
    if (!call->quant.formats.count)
        return FAIL(&call->error, "quant needs --to FORMAT,..., such as --to int8:channel,nvfp4");
    if (save && !tensor_file_capacity(save))
        return FAIL(&call->error, "%s: its ending names no format to write; try .safetensors",
                    save);
    return !save || !same(save, call->output) ||
           FAIL(&call->error, "%s: -o and --save-dequantised need different files", save);
}

// A raw file shows nothing of its kind, but needs --dtype.
static bool holds_tensors(Invocation *call, const char *path)
{
    Bytes bytes;
    return call->tensor.dtypes.count || path_is_folder(path) || path_is_stream(path) ||
           (file_map(&call->arena, path, &bytes, &call->error) && tensor_file_recognise(bytes));
}

// Where there are several steps, the names of the subjects from `first` on say which is theirs.
static void name_step(Quantising *job, size_t first, size_t place)
{
    long long step = job->steps->sets.items[place]->step;
    for (size_t i = first; job->steps->sets.count > 1 && i < job->found.count; i++) {
        Subject *subject = &job->found.items[i];
        subject->name = arena_format(&job->call->arena, "%lld/%s", step, subject->name);
        subject->label = arena_format(&job->call->arena, "%lld/%s", step, subject->label);
    }
}

static bool find_tensors(Quantising *job)
{
    job->steps = load_steps(job->call, job->call->operands[0]);
    if (!job->steps)
        return false;
    for (size_t step = 0; step < job->steps->sets.count; step++) {
        size_t first = job->found.count;
        EACH (tensor, job->steps->sets.items[step]->tensors)
            PUSH(&job->call->arena, job->found,
                 ((Subject){tensor->name, tensor->name, tensor->data,
                            .axes = last_block_axis(tensor->data->view.shape.rank)}));
        name_step(job, first, step);
    }
    return true;
}

static bool find_activations(Quantising *job, const ModelSurvey *survey, const char *path)
{
    Invocation *call = job->call;
    size_t weights = job->found.count;
    job->steps = load_steps(call, path);
    if (!job->steps)
        return false;
    for (size_t step = 0; step < job->steps->sets.count; step++) {
        size_t first = job->found.count;
        survey_add_activations(survey, job->steps->sets.items[step], &job->found);
        name_step(job, first, step);
    }
    return job->found.count > weights || FAIL(&call->error,
                                              "%s: no tensor has the name and shape of a value of "
                                              "%s. Is it a capture of another model?",
                                              path, call->model->path);
}

static bool find_subjects(Quantising *job)
{
    Invocation *call = job->call;
    const char *capture = call->operands[1];
    if (!capture && holds_tensors(call, call->operands[0]))
        return find_tensors(job);
    if (call->error.failed)
        return false;
    if (!load_model(call))
        return capture ? false : FAIL_AT(&call->error, "neither tensors nor a model could be read");
    if (!model_require_weight_files(call->model, &call->error) || !protect_inputs(call))
        return false;
    ModelSurvey survey = survey_model(&call->arena, call->model, &call->cpu);
    survey_add_weights(&survey, &job->found);
    return !capture || find_activations(job, &survey, capture);
}

static bool protect_from_saving(const Quantising *job)
{
    Invocation *call = job->call;
    const char *save = call->quant.save;
    bool is_read = save && ((job->steps && tensor_steps_read(job->steps, save)) ||
                            (call->model && model_reads(call->model, save)));
    return !is_read || FAIL(&call->error,
                            "%s: this is one of the files being read; choose another name for "
                            "--save-dequantised",
                            save);
}

// A tensor with at most one axis has no choice.
static bool choose_axes(Invocation *call, Subject *subject)
{
    AxisChoice choice = call->quant.axis;
    int rank = subject->data->view.shape.rank;
    if (!choice.is_given || rank < 2)
        return true;
    if (choice.axis < -rank || choice.axis >= rank)
        return FAIL(&call->error, "--axis %lld: '%s' has only %d axes", (long long)choice.axis,
                    subject->name, rank);
    int axis = ((int)choice.axis + rank) % rank;
    subject->axes = (BlockAxes){axis, choice.runs_to_last ? rank : axis + 1};
    return true;
}

static bool sort_subjects(Quantising *job)
{
    EACH (subject, job->found) {
        const View *view = &subject->data->view;
        if (!data_is_readable(subject->data) || !is_quantisable(view->dtype) ||
            !shape_count(&view->shape))
            PUSH(&job->call->arena, job->report.skipped, *subject);
        else if (choose_axes(job->call, subject))
            PUSH(&job->call->arena, job->report.subjects, *subject);
    }
    return !job->call->error.failed;
}

static void keep_result(Quantising *job, const char *name, const View *view)
{
    Data *data = NEW(&job->results.arena, Data);
    data->view = *view;
    if (!tensor_set_add(&job->results, name, data))
        error_set(&job->call->error, "%s: two tensors would have the name '%s'",
                  job->call->quant.save, name);
}

static void measure(Quantising *job, const Subject *subject)
{
    Invocation *call = job->call;
    const View *view = &subject->data->view;
    size_t size = (size_t)dtype_size(view->dtype, shape_count(&view->shape));
    void *elements = NULL;
    EACH (format, job->report.formats) {
        elements = elements ? elements : malloc(size);
        if (!elements) {
            error_set(&call->error, "there is not enough memory for a copy of '%s'", subject->name);
            return;
        }
        *loss_of(&job->report, subject, format) =
            loss_measure(view, format, subject->axes, call->cpu.threads, elements);
        if (!call->quant.save)
            continue;
        View result = view_packed(elements, view->dtype, &view->shape);
        arena_defer(&job->results.arena, free, elements);
        elements = NULL;
        keep_result(job,
                    job->report.formats.count == 1
                        ? subject->name
                        : arena_format(&call->arena, "%s/%s", format->name, subject->name),
                    &result);
    }
    free(elements);
}

static bool measure_all(Quantising *job)
{
    QuantReport *report = &job->report;
    report->losses = NEW_ARRAY(report->arena, Loss, report->subjects.count * report->formats.count);
    for (size_t i = 0; i < report->subjects.count && !job->call->error.failed; i++)
        measure(job, &report->subjects.items[i]);
    return !job->call->error.failed;
}

// What was skipped goes in as it is, so that the file can stand in for the one that was read.
static bool save(Quantising *job)
{
    EACH (subject, job->report.skipped)
        if (data_is_readable(subject->data))
            keep_result(job, subject->name, &subject->data->view);
    return !job->call->error.failed &&
           tensor_set_save(&job->results, job->call->quant.save, &job->call->error);
}

static ExitCode write_report(Invocation *call, const QuantReport *report)
{
    Document *document = document_for(call);
    if (call->format == FORMAT_JSON)
        json_of_quant(document, report);
    else
        document_of_quant(document, report);
    if (!report->subjects.count)
        warn(&call->warnings, "%s: there is nothing to quantise", call->operands[0]);
    return write_document(call, document,
                          report->subjects.count ? exit_code_of_omissions(call, &report->omissions)
                                                 : EXIT_INCOMPLETE);
}

static ExitCode quant(Invocation *call)
{
    Quantising job = {call, .report = {&call->arena, call->quant.formats}};
    bool done = flags_are_complete(call) && compute(call, NULL, NULL) && find_subjects(&job) &&
                protect_from_saving(&job) && sort_subjects(&job) && measure_all(&job) &&
                (!call->quant.save || save(&job));
    if (job.steps)
        tensor_steps_list_omissions(job.steps, &call->arena, &job.report.omissions);
    ExitCode code = done ? write_report(call, &job.report) : EXIT_ERROR;
    tensor_set_free(&job.results);
    return code;
}

const Command QUANT_COMMAND = {
    "quant",
    "TENSORS|MODEL [CAPTURE]",
    "what each number format would lose",
    "-o --format --to --axis --save-dequantised --allow-partial " TENSOR_FLAG_NAMES,
    quant,
    "text json markdown"};
