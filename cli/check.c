#include "cli/again.h"
#include "cli/report/report.h"
#include "ir/load.h"

static ExitCode exit_code_of(const CheckReport *report, bool allow_partial)
{
    for (Verdict verdict = 0; verdict < VERDICT_COUNT; verdict++)
        if (verdict_is_finding(verdict) && report->counts[verdict])
            return EXIT_FINDINGS;
    bool partial = report->counts[VERDICT_UNCHECKED] || report->unmatched.count;
    return report->mismatch || (partial && !allow_partial) ? EXIT_INCOMPLETE : EXIT_CLEAN;
}

typedef struct Checking {
    Invocation *call;
    CheckReport report;
} Checking;

static bool check_on(void *context, const Backend *backend, Error *error)
{
    (void)error;
    Checking *job = context;
    model_check(job->call->model, &job->call->tensors, backend, job->call->precision, &job->report);
    if (backend_failed(backend))
        check_report_free(&job->report);
    return true;
}

static ExitCode check(Invocation *call)
{
    if (call->max_tokens && call->format == FORMAT_JSON) {
        error_set(&call->error, "--max-tokens does not go with --format json; leave one out");
        return EXIT_ERROR;
    }
    Checking job = {call};
    if (!load_model(call) || !model_require_weight_files(call->model, &call->error) ||
        !load_tensors(call, call->operands[1], call->model) || !protect_inputs(call) ||
        !compute(call, check_on, &job))
        return EXIT_ERROR;

    CheckReport *report = &job.report;
    if (report->mismatch)
        complain("error", report->mismatch);
    Text text = {0};
    ReportStyle style = {call->model, wants_color(call), call->quiet, call->max_tokens,
                         command_again(call)};
    (call->format == FORMAT_JSON ? report_check_json : report_check_text)(&text, report, &style);
    ExitCode code =
        write_result(call, &text) ? exit_code_of(report, call->allow_partial) : EXIT_ERROR;
    check_report_free(report);
    return code;
}

const Command CHECK_COMMAND = {"check",
                               "MODEL TENSORS",
                               "judge each value that a framework really produced",
                               "-o --format --max-tokens --precision --allow-partial",
                               check,
                               "text json"};
