#include "report/carry.h"

#include "report/phrases.h"

void put_carried_finding(Text *out, const Judgement *j, bool colored)
{
    put_colored(out, colored, ALARM, verdict_name(j->verdict));
    text_add(out, "  input '");
    text_add_printable(out, j->value->name);
    text_add(out, "'  ");
    type_print(out, NULL, &j->captured);
    text_add(out, "\n  ");
    text_add_printable(out, j->cause.text);
    text_add(out, "\n");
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
