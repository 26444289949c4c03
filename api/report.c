#include "api/report.h"

#include <stdlib.h>

typedef struct Reporting {
    Judging judge;
    const void *arguments;
    bool is_wanted;
    irlens_report *report;
} Reporting;

static ExitCode make_report(Call *call, void *arguments)
{
    Reporting *job = arguments;
    if (job->is_wanted) {
        job->report = memory_resize(NULL, sizeof *job->report);
        *job->report = (irlens_report){0};
    }
    return job->judge(call, job->arguments, job->report);
}

irlens_status call_for_report(irlens_context *context, Judging judge, const void *arguments,
                              irlens_report **report)
{
    Reporting job = {judge, arguments, report != NULL};
    irlens_status status = call_run(context, make_report, &job);
    if (status == IRLENS_ERROR)
        irlens_report_free(job.report);
    if (report)
        *report = status == IRLENS_ERROR ? NULL : job.report;
    return status;
}

const char *irlens_report_text(const irlens_report *report)
{
    return report && report->text.chars ? report->text.chars : "";
}

const char *irlens_report_json(const irlens_report *report)
{
    return report ? report->json.chars : "";
}

void irlens_report_free(irlens_report *report)
{
    if (!report)
        return;
    text_free(&report->text);
    text_free(&report->json);
    free(report);
}
