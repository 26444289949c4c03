// `extract`: judges a capture, cuts one value's span out as a case, and checks that case in turn.
#include "report/extract.h"
#include "api/commands/check.h"
#include "api/options/again.h"
#include "ir/base/extension.h"
#include "ir/load.h"
#include "ir/walk.h"
#include "judge/extract/folder.h"
#include "runtime/run.h"

typedef struct Extracting {
    Checking *checking;
    size_t step;
    const Judgement *judgement;
    Case extracted;
    Window kept[MAX_RANK];
    bool was_cut;
    OutputFolder folder;
} Extracting;

// By its name, or else by its label.
static Value *value_called(const Graph *graph, const char *word)
{
    Value *labelled = NULL;
    EACH_VALUE (value, graph) {
        if (same(value->name, word))
            return value;
        labelled = same(value->label, word + (word[0] == '%')) ? value : labelled;
    }
    return labelled;
}

static bool require_result(Invocation *call, const Value *value)
{
    const char *path = call->model->path, *word = call->operands[1];
    if (!value)
        return FAIL(&call->error,
                    "%s: no value of its main graph has the name%s '%s'; irlens dump lists them",
                    path, call->capture ? ", label or capture key" : " or label", word);
    return value->producer ||
           FAIL(&call->error, "%s: '%s' is an input or a weight, so there is no node to extract",
                path, word);
}

// With no capture, a run on the reference stands in for one.
static bool run_up_to_value(Checking *job)
{
    Invocation *call = job->call;
    Value *value = value_called(call->model->graph, call->operands[1]);
    if (!require_result(call, value) || !model_require_weight_files(call->model, &call->error))
        return false;
    // The whole graph shows what a made-up input is used for.
    if (call->inputs ? !load_one_input_set(call, call->model)
                     : !inputs_generate(call->model, &call->cpu, (uint64_t)call->seed,
                                        &call->tensors, &call->warnings, &call->error))
        return false;
    model_keep_sources(call->model, value);
    job->capture = own_steps(call);
    job->capture->path = call->model->path;
    return model_run(call->model, &call->cpu, &call->tensors, true, tensor_steps_add(job->capture),
                     &call->error);
}

static const Value *value_of_key(const CheckReports *reports, const char *word)
{
    EACH (report, *reports)
        EACH (j, report->values)
            if (same(j->worst_key, word))
                return j->value;
    EACH (report, *reports)
        EACH (key, report->matching.keys)
            if ((*key)->value && same((*key)->name, word))
                return (*key)->value;
    return NULL;
}

// Of the first step in which the value is a finding, or else of the first that has it.
static bool choose_judgement(Extracting *job)
{
    Invocation *call = job->checking->call;
    const CheckReports *reports = &job->checking->reports;
    const Value *value = value_called(call->model->graph, call->operands[1]);
    value = value ? value : value_of_key(reports, call->operands[1]);
    if (!require_result(call, value))
        return false;
    for (size_t step = reports->count; step-- > 0;) {
        const Judgement *j = report_judgement_of(&reports->items[step], value->name);
        if (j && (!job->judgement || verdict_is_finding(j->verdict) ||
                  !verdict_is_finding(job->judgement->verdict))) {
            job->judgement = j;
            job->step = step;
        }
    }
    if (job->judgement)
        return true;
    return reports->items[0].mismatch
               ? FAIL(&call->error, "%s", reports->items[0].mismatch)
               : FAIL(
                     &call->error,
                     "%s: it does not hold '%s'; name a value that it does, or leave --capture out",
                     call->capture, value->name);
}

static bool cut_out(Extracting *job)
{
    Invocation *call = job->checking->call;
    const CheckReport *report = &job->checking->reports.items[job->step];
    if (!case_extract(&job->extracted, call->model, job->checking->capture->sets.items[job->step],
                      report, job->judgement, call->precision ? call->precision : report->stated,
                      &call->cpu, &call->error))
        return FAIL_AT(&call->error, "'%s' cannot be extracted", job->judgement->value->name);
    job->was_cut = call->minimize && verdict_is_finding(job->judgement->verdict) &&
                   case_minimize(&job->extracted, job->judgement,
                                 (CheckOptions){.tolerances = &call->compare.options.tolerances},
                                 &call->cpu, job->kept);
    return true;
}

static bool has_output(Invocation *call)
{
    if (!call->output)
        return FAIL(&call->error, "extract needs -o, the folder to write the case to");
    return path_is_folder(call->output) ||
           require_fitting_name(call->output, "", "a case is a folder, so name one", &call->error);
}

static bool is_source(const void *checking, const char *path)
{
    const Checking *job = checking;
    return model_reads(job->call->model, path) || tensor_steps_read(job->capture, path);
}

// An earlier case is replaced, so it must not be what this one is cut from.
static bool begin_folder(Extracting *job)
{
    Invocation *call = job->checking->call;
    if (!case_folder_open(&job->folder, call->output, &call->error))
        return false;
    if (output_folder_find(&job->folder, is_source, job->checking))
        return FAIL(&call->error, "%s: this folder is being read; choose another for -o",
                    call->output);
    return output_folder_begin(&job->folder, FOLDER_WHOLE, &call->error);
}

static bool finish_folder(Invocation *call, OutputFolder *folder, const ExtractReport *report)
{
    Text readme = {0};
    report_extract_readme(&readme, report);
    const char *path = output_folder_place(folder, CASE_README, &call->error);
    if (path && file_write(path, readme.chars, readme.length, &call->error))
        output_folder_commit(folder, &call->error);
    text_free(&readme);
    if (!call->quiet || !extract_reproduces(report))
        report_extract_text(&call->printed, report);
    return !call->error.failed;
}

// What is reported comes from the files, as `check` will read them.
static ExitCode check_folder(Extracting *job)
{
    Invocation *call = job->checking->call;
    const char *room = job->folder.room, *path = case_folder_model(&call->arena, room);
    Model *model = model_load(path ? path : room, &call->error);
    TensorSet capture = {0};
    CheckReport check = {0};
    ExitCode code = EXIT_ERROR;
    if (model &&
        tensor_set_load(&capture, path_join(&call->arena, room, CASE_CAPTURE), &call->error)) {
        model_check(model, &capture, &call->cpu,
                    (CheckOptions){.tolerances = &call->compare.options.tolerances}, &check);
        ExtractReport report = {.extracted = &job->extracted,
                                .folder = call->output,
                                .source = call->model->path,
                                .original = job->judgement,
                                .has_capture = call->capture,
                                .tried_to_minimize = call->minimize,
                                .kept = job->was_cut ? job->kept : NULL,
                                .check_flags = job->judgement->ruling ? tolerance_flags(call) : "",
                                .model = model,
                                .check = &check};
        if (finish_folder(call, &job->folder, &report))
            code = extract_reproduces(&report) ? EXIT_CLEAN : EXIT_INCOMPLETE;
    }
    check_report_free(&check);
    tensor_set_free(&capture);
    model_free(model);
    return code;
}

static ExitCode extract(Invocation *call)
{
    if (!has_output(call) || !load_model(call))
        return EXIT_ERROR;
    Extracting job = {checking_new(call)};
    bool written = (call->capture ? checking_load(job.checking, call->capture)
                                  : run_up_to_value(job.checking)) &&
                   begin_folder(&job) && checking_judge(job.checking) && choose_judgement(&job) &&
                   cut_out(&job) && case_save(&job.extracted, &job.folder, &call->error);
    ExitCode code = written ? check_folder(&job) : EXIT_ERROR;
    output_folder_close(&job.folder);
    case_free(&job.extracted);
    return code;
}

const Command EXTRACT_COMMAND = {
    "extract", "MODEL VALUE", "cut out a case that reproduces one finding",
    "-o --capture --minimize --precision --inputs --seed --dim --map " TENSOR_FLAG_NAMES
    " " TOLERANCE_FLAG_NAMES,
    extract};
