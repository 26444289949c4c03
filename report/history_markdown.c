// A folder of dumps as a Markdown list. All that a model spells stays inside code.
#include "report/history.h"
#include "report/phrases.h"

// Frees `outcome`.
static void end_item(Text *out, Text *outcome)
{
    if (outcome->length) {
        text_add(out, ": ");
        put_markdown_code(out, outcome->chars);
    }
    text_add_char(out, '\n');
    text_free(outcome);
}

static void put_step(Text *out, const HistoryReport *report, const Step *step)
{
    (void)report;
    text_add(out, "- ");
    put_markdown_code(out, step_title(step));
    if (step->state != STEP_UNREADABLE) {
        text_add(out, ", ");
        put_count(out, (int64_t)step->nodes, "node");
    }
    Text outcome = {0};
    put_step_outcome(&outcome, step);
    end_item(out, &outcome);
}

// No line can close the fence, as a sign or a % comes first in each.
static void put_event(Text *out, const HistoryReport *report, const Event *event)
{
    (void)report;
    text_add(out, "- ");
    put_markdown_code(out, step_title(event->step));
    Text outcome = {0};
    put_event_outcome(&outcome, event);
    end_item(out, &outcome);
    text_add(out, "  ```diff\n");
    EACH (line, event->a.lines)
        text_format(out, "  - %s\n", *line);
    EACH (line, event->b.lines)
        text_format(out, "  %c %s\n", event->kind == EVENT_PRESENT ? ' ' : '+', *line);
    text_add(out, "  ```\n");
}

void report_history_markdown(Text *out, const HistoryReport *report)
{
    history_lay_out(out, report, &(HistoryFormat){put_step, put_event, put_markdown_code, "\n"});
}
