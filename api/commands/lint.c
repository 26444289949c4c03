// `lint`: reads a graph even if it is broken, and lists what is wrong with it.
#include "report/lint.h"

#include "api/commands/document.h"
#include "ir/load.h"

static ExitCode lint(Invocation *call)
{
    call->model = own_model(call, model_load_leniently(call->operands[0], &call->error));
    if (!call->model || !model_require_arguments(call->model, &call->error) ||
        !model_apply_sizes(call->model, &call->sizes, &call->error) || !protect_inputs(call) ||
        !compute(call, NULL, NULL))
        return EXIT_ERROR;

    LintReport report;
    model_lint(call->model, &call->cpu, &report);
    Document *document = document_for(call);
    if (call->format == FORMAT_JSON)
        json_of_lint(document, &report);
    else
        document_of_lint(document, &report);
    ExitCode code = report.counts[LEVEL_ERROR] ? EXIT_FINDINGS : EXIT_CLEAN;
    lint_report_free(&report);
    return write_document(call, document, code);
}

const Command LINT_COMMAND = {
    "lint", "MODEL",    "list everything that is wrong with a graph", "-o --format --shape --dim",
    lint,   "text json"};
