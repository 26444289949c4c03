#include "api/model.h"
#include "api/report.h"
#include "ir/diff/identity.h"
#include "ir/load.h"
#include "judge/check/series.h"
#include "judge/extract/folder.h"

typedef struct CheckArguments {
    const irlens_model *model;
    const char *capture;
} CheckArguments;

typedef struct Checking {
    NameMap map;
    TensorSteps capture;
    CheckReports reports;
} Checking;

static void release_checking(void *checking)
{
    Checking *job = checking;
    EACH (report, job->reports)
        check_report_free(report);
    tensor_steps_free(&job->capture);
}

static bool load(Call *call, const Model *model, const char *capture, Checking *job)
{
    const char *map = call->options->map.chars;
    return model_require_weight_files(model, &call->error) &&
           (!map || name_map_load(&call->arena, map, &job->map, &call->error)) &&
           tensor_steps_load(&job->capture, capture_to_judge(&call->arena, capture),
                             &(TensorHints){.graph = model->graph}, &call->error) &&
           tensor_steps_settle(&job->capture, model->graph, &call->warnings, &call->error);
}

static bool judge(Call *call, Model *model, Checking *job)
{
    CheckOptions options = {.precision = call->options->precision,
                            .map = call->options->map.chars ? &job->map : NULL};
    EACH (step, job->capture.sets) {
        PUSH(&call->arena, job->reports, (CheckReport){0});
        model_check(model, *step, &call->cpu, options, &job->reports.items[job->reports.count - 1]);
    }
    return check_series(model, &job->capture, options, job->reports.items, &call->error);
}

// Those with which the program's `extract` would judge the capture as this call did.
static const char *extract_flags(Call *call, const char *capture)
{
    const Options *options = call->options;
    Text flags = {0};
    text_add(&flags, " --capture ");
    text_add_shell_word(&flags, capture);
    if (options->precision)
        text_format(&flags, " --precision %s", precision_name(options->precision));
    if (options->map.chars) {
        text_add(&flags, " --map ");
        text_add_shell_word(&flags, options->map.chars);
    }
    text_add(&flags, " -o repro");
    return text_finish(&flags, &call->arena);
}

static ExitCode check(Call *call, const void *arguments, irlens_report *report)
{
    const CheckArguments *given = arguments;
    Model *model = call_model(call, given->model, "model");
    if (!model || !call_needs(call, given->capture, "capture"))
        return EXIT_ERROR;
    model = call_snapshot(call, model);
    Checking *job = call_own(call, sizeof *job, release_checking);
    if (!load(call, model, given->capture, job) ||
        !require_captured_model(&job->capture, model, given->model->is_rewritten, call->cpu.threads,
                                &call->error) ||
        !judge(call, model, job))
        return EXIT_ERROR;

    const char *mismatch = first_mismatch(&call->arena, &job->reports);
    if (mismatch)
        error_set(&call->error, "%s", mismatch);
    size_t worst = worst_step(&job->reports, call->options->allow_partial);
    if (report) {
        ReportStyle style = {model};
        if (!given->model->is_rewritten && !case_folder_model(&call->arena, given->capture))
            style.extract_flags = extract_flags(call, given->capture);
        report_check_steps_text(&report->text, &job->reports, worst, &style);
        report_check_json(&report->json, &job->reports);
    }
    return exit_code_of_check(&job->reports.items[worst], call->options->allow_partial);
}

irlens_status irlens_check(irlens_context *context, irlens_model *model, const char *capture,
                           irlens_report **report)
{
    return call_for_report(context, check, &(CheckArguments){model, capture}, report);
}
