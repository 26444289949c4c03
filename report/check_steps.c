// What a check of several steps adds to the report of one.
#include "report/check_report.h"

enum { MOST_STEPS = 8 };

size_t verdict_count(const CheckReport *steps, size_t count, Verdict verdict)
{
    size_t total = 0;
    for (size_t i = 0; i < count; i++)
        total += steps[i].counts[verdict];
    return total;
}

void put_verdict_counts(Text *out, const CheckReport *steps, size_t count)
{
    size_t start = out->length;
    for (Verdict verdict = 0; verdict < VERDICT_COUNT; verdict++) {
        Tally tally = {verdict_name(verdict), tone_of_verdict(verdict),
                       verdict_count(steps, count, verdict)};
        if (tally.count)
            put_tally(out, out->length > start ? ", " : ": ", tally, YELLOW);
    }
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
    size_t count = 0;
    EACH (report, *reports)
        count += holds(report);
    if (count)
        text_format(out, "; %s in %s%s", phrase, series_noun(reports->items),
                    plural((int64_t)count));
    const CheckReport *report = reports->items;
    for (size_t i = 0; list_goes_on(out, " ", i, count, MOST_STEPS); i++, report++) {
        while (!holds(report))
            report++;
        text_add_int(out, report->step);
    }
}

void put_series_summary(Text *out, const CheckReports *reports)
{
    text_add(out, counted(reports->count, series_noun(reports->items)));
    put_verdict_counts(out, reports->items, reports->count);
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
    if (carried)
        put_line(out, "cache and positions: %s of %s found to follow from the step before",
                 grouped(right), counted(carried, "input"));
}
