// A folder of dumps for a terminal: a line for each pass, or for each event of one value.
#include "report/history.h"
#include "report/phrases.h"

enum { WIDEST_TITLE = 56 };

static void put_title(Text *out, const HistoryReport *report, const Step *step, Color color)
{
    size_t width = report->title_width;
    put_color_start(out, report->color, color);
    text_add_printable(out, step_title(step));
    put_color_end(out, report->color, color);
    text_format(out, "%*s", (int)(width - MIN(width, strlen(step_title(step)))), "");
}

// Frees `outcome`.
static void end_line(Text *out, Text *outcome)
{
    text_add(out, outcome->length ? "  " : "");
    text_add_printable(out, outcome->chars);
    text_add_char(out, '\n');
    text_free(outcome);
}

static void put_step(Text *out, const HistoryReport *report, const Step *step)
{
    put_title(out, report, step,
              step->state == STEP_UNREADABLE ? YELLOW
              : step->state == STEP_CHANGED  ? BOLD
                                             : PLAIN);
    if (step->state != STEP_UNREADABLE)
        text_format(out, " %6zu nodes", step->nodes);
    Text outcome = {0};
    put_step_outcome(&outcome, step);
    end_line(out, &outcome);
}

static void put_lines(Text *out, bool colored, Color color, char sign, const EventSide *side)
{
    EACH (line, side->lines) {
        put_color_start(out, colored, color);
        text_format(out, "  %c %s", sign, *line);
        put_color_end(out, colored, color);
        text_add_char(out, '\n');
    }
}

static void put_event(Text *out, const HistoryReport *report, const Event *event)
{
    put_title(out, report, event->step, BOLD);
    Text outcome = {0};
    put_event_outcome(&outcome, event);
    end_line(out, &outcome);
    bool is_present = event->kind == EVENT_PRESENT;
    put_lines(out, report->color, RED, '-', &event->a);
    put_lines(out, report->color, is_present ? PLAIN : GREEN, is_present ? ' ' : '+', &event->b);
}

void report_history_text(Text *out, const HistoryReport *report)
{
    HistoryReport aligned = *report;
    EACH (step, report->history->steps)
        aligned.title_width = MAX(aligned.title_width, MIN(strlen(step_title(step)), WIDEST_TITLE));
    history_lay_out(out, &aligned, &(HistoryFormat){put_step, put_event, text_add_printable, ""});
}
