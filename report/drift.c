// Where error accumulates: each value at which it has grown markedly, and the last.
#include "report/check_report.h"

enum { MOST_ROWS = 12 }; // which leaves half of a screen for the findings

// A smaller rise is seldom more than rounding's own scatter. It is raised until the rows fit.
#define LEAST_GROWTH 1.25

// Returns how many there are. `out` may be NULL.
static size_t put_rows(Text *out, const CheckReport *report, const Judgement *last, double growth)
{
    size_t rows = 0;
    double shown = 0;
    EACH (j, report->values) {
        if (!(j->drift > growth * shown) && j != last)
            continue;
        rows++;
        shown = j->drift;
        if (out)
            put_line(out, "  %11.2g %9.2g  %%%s = %.*s", j->drift, score_relative_error(&j->tally),
                     j->value->label, (int)op_short_length(j->value->producer->op),
                     j->value->producer->op);
    }
    return rows;
}

void put_drift(Text *out, const CheckReport *report)
{
    const Judgement *last = NULL;
    EACH (j, report->values)
        last = isnan(j->drift) ? last : j;
    if (!last)
        return;
    double growth = LEAST_GROWTH;
    while (put_rows(NULL, report, last, growth) > MOST_ROWS)
        growth *= LEAST_GROWTH;
    text_format(
        out,
        "drift  relative L2 error, wherever it has grown %.3g times, and at the end\n  %11s %9s\n",
        growth, "accumulated", "own");
    put_rows(out, report, last, growth);
}
