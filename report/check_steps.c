// What a check of several steps adds to the report of one.
#include "report/carry.h"
#include "report/phrases.h"
#include "report/report.h"
#include "report/tokens.h"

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
    if (listed < count)
        text_format(out, " and %zu more", count - listed);
}

static void put_totals(Text *out, const CheckReports *reports)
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

void report_check_steps_text(Text *out, const CheckReports *reports, size_t shown,
                             const ReportStyle *style)
{
    if (reports->count == 1) {
        report_check_text(out, reports->items, style);
        return;
    }
    Text totals = {0}, details = {0};
    if (!style->summary_only)
        put_carried_count(&totals, reports);
    put_totals(&totals, reports);
    if (!style->summary_only && !reports->items[shown].mismatch) {
        text_format(out, "step %lld\n", (long long)reports->items[shown].step);
        ReportStyle rest = *style;
        int64_t spent =
            estimate_tokens(totals.chars, totals.length) + estimate_tokens(out->chars, out->length);
        rest.max_tokens = style->max_tokens ? MAX(style->max_tokens - spent, 1) : 0;
        report_check_text(&details, &reports->items[shown], &rest);
        text_add(out, details.chars);
    }
    text_add(out, totals.chars);
    text_free(&totals);
    text_free(&details);
}
