// The library's calls that run a command. Each hands the command its operands, and keeps what it
// printed as the report.
#include "api/library/model.h"

#include <stdlib.h>

// It is written from the start, and so needs neither the models nor the capture.
struct irlens_report {
    Text text, json;
};

typedef struct Request {
    bool (*add_operands)(Invocation *call, const struct Request *request, Strings *operands);
    const char *name; // of the command
    const char *paths[MAX_OPERANDS];
    const irlens_model *models[MAX_OPERANDS];
    bool wants_json;
    irlens_report *report;
} Request;

static bool lend(Invocation *call, const irlens_model *model, const char *name, Strings *operands)
{
    Model *ir = call_model(call, model, name);
    if (!ir)
        return false;
    call->lent[operands->count] = (LentModel){ir, model->is_rewritten};
    PUSH(&call->arena, *operands, ir->path);
    return true;
}

static bool add_two_models(Invocation *call, const Request *request, Strings *operands)
{
    return lend(call, request->models[0], "a", operands) &&
           lend(call, request->models[1], "b", operands);
}

static bool add_paths(Invocation *call, const Request *request, Strings *operands)
{
    if (!call_needs(call, request->name, "command"))
        return false;
    // They are copied, as an operand is told from its twin by its address.
    for (int i = 0; i < MAX_OPERANDS; i++)
        if (request->paths[i])
            PUSH(&call->arena, *operands, arena_string(&call->arena, request->paths[i]));
    return call->command || FAIL(&call->error, "there is no command '%s'", request->name);
}

static bool add_model_and_capture(Invocation *call, const Request *request, Strings *operands)
{
    return lend(call, request->models[0], "model", operands) &&
           call_needs(call, request->paths[1], "capture") && add_paths(call, request, operands);
}

static ExitCode run_command(Invocation *call, void *arguments)
{
    Request *request = arguments;
    Strings operands = {0};
    if (!request->add_operands(call, request, &operands) || !invocation_settle(call, operands))
        return EXIT_ERROR;
    irlens_report *report = request->report = memory_resize(NULL, sizeof *report);
    *report = (irlens_report){0};
    call->json = request->wants_json ? &report->json : NULL;
    ExitCode code = call->command->run(call);
    report->text = call->printed;
    call->printed = (Text){0};
    return code;
}

static irlens_status answer(irlens_context *context, Request request, irlens_report **report)
{
    irlens_status status = call_run(context, find_command(request.name), run_command, &request);
    if (report)
        *report = status == IRLENS_ERROR ? NULL : request.report;
    if (!report || status == IRLENS_ERROR)
        irlens_report_free(request.report);
    return status;
}

irlens_status irlens_diff(irlens_context *context, irlens_model *a, irlens_model *b,
                          irlens_report **report)
{
    return answer(context, (Request){add_two_models, "diff", {0}, {a, b}, report != NULL}, report);
}

irlens_status irlens_check(irlens_context *context, irlens_model *model, const char *capture,
                           irlens_report **report)
{
    Request request = {add_model_and_capture, "check", {NULL, capture}, {model}, report != NULL};
    return answer(context, request, report);
}

irlens_status irlens_command(irlens_context *context, const char *command, const char *first,
                             const char *second, irlens_report **report)
{
    return answer(context, (Request){add_paths, command, {first, second}}, report);
}

const char *irlens_report_text(const irlens_report *report)
{
    return report && report->text.chars ? report->text.chars : "";
}

const char *irlens_report_json(const irlens_report *report)
{
    return report && report->json.chars ? report->json.chars : "";
}

void irlens_report_free(irlens_report *report)
{
    if (!report)
        return;
    text_free(&report->text);
    text_free(&report->json);
    free(report);
}
