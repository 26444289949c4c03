// Which steps or events a report of a folder of dumps shows. Text and Markdown each supply the
// lines.
#include "ir/autodeploy/autodeploy.h"
#include "report/history.h"
#include "report/phrases.h"
#include "report/tokens.h"

// What is kept first, when not all fits.
typedef enum Rank { RANK_GAP, RANK_CHANGE, RANK_CONTEXT, RANK_COUNT } Rank;

typedef struct Layout {
    const HistoryReport *report;
    const HistoryFormat *format;
    HistoryEntries entries;
} Layout;

static void put_since(Text *out, const Step *step)
{
    if (step->since)
        text_format(out, " (since %s)", step->since);
}

void put_step_outcome(Text *out, const Step *step)
{
    text_add(out, step->state == STEP_UNREADABLE && step->file ? "cannot be read: " : "");
    text_add(out, step->text ? step->text : "");
    if (step->uncompared) {
        text_add(out, "; ");
        put_count(out, (int64_t)step->uncompared, "weight");
        text_add(out, " could not be compared");
    }
    if (step->numbers.text && (step->state == STEP_CHANGED || !step->numbers.equivalent))
        text_format(out, "; %s", step->numbers.text);
    put_since(out, step);
}

void put_event_outcome(Text *out, const Event *event)
{
    text_add(out, event_kind_name(event->kind));
    if (event->kind == EVENT_REPLACED)
        text_format(out, " by %%%s", event->b.label);
    else if (event->a.name && event->b.name && !same(event->a.name, event->b.name))
        text_format(out, "%s from %s to %s", event->kind == EVENT_RENAMED ? "" : ", and renamed",
                    event->a.name, event->b.name);
    if (event->text)
        text_format(out, ": %s", event->text);
    put_since(out, event->step);
}

static Rank rank_of(const HistoryEntry *entry)
{
    if (entry->event)
        return event_is_change(entry->event) ? RANK_CHANGE : RANK_CONTEXT;
    return step_has_gap(entry->step) || entry->step->numbers.a ? RANK_GAP
           : entry->step->state == STEP_CHANGED                ? RANK_CHANGE
                                                               : RANK_CONTEXT;
}

HistoryEntries history_entries(Arena *arena, const HistoryReport *report)
{
    HistoryEntries entries = {0};
    const Trail *trail = report->trail;
    size_t next = 0; // of the events
    EACH (step, report->history->steps) {
        if (!trail || step_has_gap(step))
            PUSH(arena, entries, ((HistoryEntry){step}));
        if (trail && next < trail->events.count && trail->events.items[next].step == step)
            PUSH(arena, entries, ((HistoryEntry){step, &trail->events.items[next++]}));
    }
    size_t place = 0;
    for (Rank rank = 0; rank < RANK_COUNT; rank++)
        EACH (entry, entries)
            if (rank_of(entry) == rank)
                entry->place = place++;
    return entries;
}

static void put_summary(Text *out, const HistoryReport *report, const HistoryFormat *format)
{
    const History *history = report->history;
    size_t passes = history->steps.count - history->graph_count,
           unreadable = history_count(history, STEP_UNREADABLE);
    text_add(out, format->paragraph);
    if (passes == 0) {
        text_format(out, "there is only one dump%s, so nothing was compared\n",
                    history->graph_count > 1 ? " of each graph" : "");
        return;
    }
    text_format(out, "%zu of %zu pass%s changed ",
                report->trail ? trail_change_count(report->trail)
                              : history_count(history, STEP_CHANGED),
                passes, passes == 1 ? "" : "es");
    if (report->trail)
        format->put_code(out, report->trail->name);
    else
        text_add(out, history->graph_count > 1 ? "their graph" : "the graph");
    size_t compared = 0, equivalent = 0;
    EACH (step, history->steps) {
        compared += step->numbers.text != NULL;
        equivalent += step->numbers.equivalent;
    }
    text_add(out, compared && compared == equivalent ? ", and none the numbers" : "");
    if (unreadable) {
        text_add(out, "; ");
        put_count(out, (int64_t)unreadable, "dump");
        text_add(out, " could not be read");
    } else if (history_lone_step(history)) {
        text_add(out, "; nothing was compared with ");
        format->put_code(out, step_title(history_lone_step(history)));
        text_add(out, ", the only dump of its graph");
    } else if (!history_is_complete(history)) {
        text_add(out, "; some weights could not be compared");
    }
    if (history->absence) {
        text_add(out, "; ");
        format->put_code(out, history->absence);
    }
    if (history->is_autodeploy)
        text_add(out, "; " AUTODEPLOY_CAVEAT);
    text_add_char(out, '\n');
}

static void put_entries(void *context, Text *out, size_t kept)
{
    const Layout *layout = context;
    const HistoryFormat *format = layout->format;
    size_t left_out = layout->entries.count - kept, important = 0;
    EACH (entry, layout->entries)
        if (entry->place >= kept)
            important += rank_of(entry) != RANK_CONTEXT;
        else if (entry->event)
            format->put_event(out, layout->report, entry->event);
        else
            format->put_step(out, layout->report, entry->step);
    if (left_out) {
        text_format(out, "%sleft out: %zu entr%s, %zu with a change or a gap; see ",
                    format->paragraph, left_out, left_out == 1 ? "y" : "ies", important);
        format->put_code(out, layout->report->command);
        text_add_char(out, '\n');
    }
    put_summary(out, layout->report, format);
}

void history_lay_out(Text *out, const HistoryReport *report, const HistoryFormat *format)
{
    Arena arena = {0};
    Layout layout = {report, format,
                     report->summary_only ? (HistoryEntries){0} : history_entries(&arena, report)};
    fit_to_tokens(out, report->max_tokens ? report->max_tokens : INT64_MAX, layout.entries.count,
                  put_entries, &layout);
    arena_free(&arena);
}
