#include "report/extract.h"
#include "cli/again.h"
#include "cli/check.h"
#include "ir/base/extension.h"
#include "ir/load.h"
#include "passes/extract/folder.h"
#include "runtime/run.h"

typedef struct Extracting {
    Checking checking;
    size_t step;
    const Judgement *judgement;
    Case extracted;
    Window kept[MAX_RANK];
    bool was_cut;
} Extracting;

static Value *value_where(const Values *values, const char *word, bool by_label)
{
    EACH (value, *values)
        if (*value && (by_label ? same((*value)->label, word + (word[0] == '%'))
                                : same((*value)->name, word)))
            return *value;
    return NULL;
}

// By its name, or else by its label.
static Value *value_called(const Graph *graph, const char *word)
{
    Value *found = NULL;
    for (int by_label = 0; by_label < 2 && !found; by_label++) {
        found = value_where(&graph->inputs, word, by_label);
        found = found ? found : value_where(&graph->weights, word, by_label);
        EACH (node, graph->nodes)
            found = found ? found : value_where(&(*node)->outputs, word, by_label);
    }
    return found;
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
    job->capture.path = call->model->path;
    return model_run(call->model, &call->cpu, &call->tensors, true, tensor_steps_add(&job->capture),
                     &call->error);
}

static const Value *value_of_key(const CheckReports *reports, const char *word)
{
    EACH (report, *reports)
        EACH (key, report->matching.keys)
            if ((*key)->value && same((*key)->name, word))
                return (*key)->value;
    return NULL;
}

// Of the first step in which the value is a finding, or else of the first that has it.
static bool choose_judgement(Extracting *job)
{
    Invocation *call = job->checking.call;
    const CheckReports *reports = &job->checking.reports;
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
    Invocation *call = job->checking.call;
    const CheckReport *report = &job->checking.reports.items[job->step];
    if (!case_extract(&job->extracted, call->model, job->checking.capture.sets.items[job->step],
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

// An earlier case is replaced, so it must not be what this one is cut from.
static bool protect_sources(const Checking *job)
{
    Invocation *call = job->call;
    const char *model = case_folder_model(&call->arena, call->output),
               *capture = path_join(&call->arena, call->output, CASE_CAPTURE);
    return !model ||
           !(model_reads(call->model, model) || tensor_steps_read(&job->capture, capture)) ||
           FAIL(&call->error, "%s: this folder is being read; choose another for -o", call->output);
}

static bool write_reports(Invocation *call, const ExtractReport *report)
{
    Text readme = {0}, summary = {0};
    report_extract_readme(&readme, report);
    file_write(path_join(&call->arena, call->output, CASE_README), readme.chars, readme.length,
               &call->error);
    text_free(&readme);
    if (call->error.failed || (call->quiet && extract_reproduces(report)))
        return !call->error.failed;
    report_extract_text(&summary, report);
    return write_standard_output(&summary, &call->error);
}

// What is reported comes from the files, as `check` will read them.
static ExitCode check_folder(const Extracting *job)
{
    Invocation *call = job->checking.call;
    const char *path = case_folder_model(&call->arena, call->output);
    Model *model = model_load(path ? path : call->output, &call->error);
    TensorSet capture = {0};
    CheckReport check = {0};
    ExitCode code = EXIT_ERROR;
    if (model && tensor_set_load(&capture, path_join(&call->arena, call->output, CASE_CAPTURE),
                                 &call->error)) {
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
        if (write_reports(call, &report))
            code = extract_reproduces(&report) ? EXIT_CLEAN : EXIT_INCOMPLETE;
    }
    check_report_free(&check);
    tensor_set_free(&capture);
    model_free(model);
    return code;
}

static ExitCode extract(Invocation *call)
{
    Extracting job = {{call}};
    bool written = has_output(call) && load_model(call) &&
                   (call->capture ? checking_load(&job.checking, call->capture)
                                  : run_up_to_value(&job.checking)) &&
                   protect_sources(&job.checking) && checking_judge(&job.checking) &&
                   choose_judgement(&job) && cut_out(&job) &&
                   case_save(&job.extracted, call->output, &call->error);
    ExitCode code = written ? check_folder(&job) : EXIT_ERROR;
    case_free(&job.extracted);
    checking_free(&job.checking);
    return code;
}

const Command EXTRACT_COMMAND = {
    "extract", "MODEL VALUE", "cut out a case that reproduces one finding",
    "-o --capture --minimize --precision --inputs --seed --dim --map " TENSOR_FLAG_NAMES
    " " TOLERANCE_FLAG_NAMES,
    extract};
