// What a check of several steps adds to the report of one.
#include "report/phrases.h"
#include "report/report.h"

enum { MOST_STEPS = 8 };

size_t reports_count(const CheckReports *reports, Verdict verdict)
{
    size_t count = 0;
    EACH (report, *reports)
        count += report->counts[verdict];
    return count;
}

bool report_has_findings(const CheckReport *report)
{
    for (Verdict verdict = 0; verdict < VERDICT_COUNT; verdict++)
        if (verdict_is_finding(verdict) && report->counts[verdict])
            return true;
    return false;
}

bool report_has_gaps(const CheckReport *report)
{
    return report->mismatch || report->counts[VERDICT_UNCHECKED] || report->unmatched.count ||
           report->omissions.count;
}

static void put_steps_that(Text *out, const CheckReports *reports,
                           bool (*holds)(const CheckReport *), const char *phrase)
{
    size_t count = 0, listed = 0;
    EACH (report, *reports)
        count += holds(report);
    if (count)
        text_format(out, "; %s in step%s", phrase, plural((int64_t)count));
    for (size_t step = 0; listed < MIN(count, MOST_STEPS); step++)
        if (holds(&reports->items[step]))
            text_format(out, "%s %lld", listed++ ? "," : "", (long long)reports->items[step].step);
    put_unnamed(out, count, listed);
}

void put_series_summary(Text *out, const CheckReports *reports)
{
    const char *separator = ": ";
    put_count(out, (int64_t)reports->count, "step");
    for (Verdict verdict = 0; verdict < VERDICT_COUNT; verdict++)
        if (reports_count(reports, verdict)) {
            text_add(out, separator);
            text_add_count(out, (int64_t)reports_count(reports, verdict));
            text_format(out, " %s", verdict_name(verdict));
            separator = ", ";
        }
    put_steps_that(out, reports, report_has_findings, "findings");
    put_steps_that(out, reports, report_has_gaps, "incomplete");
    text_add_char(out, '\n');
}

void put_carried_count(Text *out, const CheckReports *reports)
{
    int64_t carried = 0, right = 0;
    EACH (report, *reports)
        EACH (j, report->values) {
            carried += j->is_carried;
            right += j->is_carried && j->verdict == VERDICT_OK;
        }
    if (!carried)
        return;
    text_add(out, "cache and positions: ");
    text_add_count(out, right);
    text_add(out, " of ");
    put_count(out, carried, "input");
    text_add(out, " found to follow from the step before\n");
}
