#include "cli/report/history.h"
#include "cli/report/phrases.h"
#include "cli/report/tokens.h"

// What is kept first, when not all fits.
typedef enum Rank { RANK_GAP, RANK_CHANGE, RANK_CONTEXT, RANK_COUNT } Rank;

typedef struct Entry {
    const char *text;
    Rank rank;
    bool kept;
} Entry;

typedef VEC(Entry) Entries;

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

static Entries list_entries(Arena *arena, const HistoryReport *report, const HistoryFormat *format)
{
    Entries entries = {0};
    size_t next = 0; // of the events
    EACH (step, report->history->steps) {
        Text text = {0};
        bool is_gap = step->state == STEP_UNREADABLE || step->uncompared;
        if (is_gap || !report->trail) {
            format->put_step(&text, report, step);
            Rank rank = is_gap                        ? RANK_GAP
                        : step->state == STEP_CHANGED ? RANK_CHANGE
                                                      : RANK_CONTEXT;
            PUSH(arena, entries, ((Entry){text_finish(&text, arena), rank}));
        }
        if (!report->trail || next == report->trail->events.count ||
            report->trail->events.items[next].step != step)
            continue;
        const Event *event = &report->trail->events.items[next++];
        format->put_event(&text, report, event);
        Rank rank = event_is_change(event) ? RANK_CHANGE : RANK_CONTEXT;
        PUSH(arena, entries, ((Entry){text_finish(&text, arena), rank}));
    }
    return entries;
}

static void put_summary(Text *out, const HistoryReport *report, const HistoryFormat *format)
{
    const History *history = report->history;
    size_t passes = history->steps.count - 1, unreadable = history_count(history, STEP_UNREADABLE);
    text_add(out, format->paragraph);
    if (passes == 0) {
        text_add(out, "there is only one dump, so nothing was compared\n");
        return;
    }
    text_format(out, "%zu of %zu pass%s changed ",
                report->trail ? trail_change_count(report->trail)
                              : history_count(history, STEP_CHANGED),
                passes, passes == 1 ? "" : "es");
    if (report->trail)
        format->put_code(out, report->trail->name);
    else
        text_add(out, "the graph");
    if (unreadable) {
        text_add(out, "; ");
        put_count(out, (int64_t)unreadable, "dump");
        text_add(out, " could not be read");
    } else if (!history_is_complete(history)) {
        text_add(out, "; some weights could not be compared");
    }
    if (history->is_autodeploy)
        text_add(out, "; AutoDeploy's dumps show no keyword arguments or weights' values");
    text_add_char(out, '\n');
}

static void put_omission(Text *out, const HistoryReport *report, const HistoryFormat *format,
                         size_t count, size_t important)
{
    Text command = {0};
    text_add(&command, report->history->folder[0] == '-' ? "irlens diff ./" : "irlens diff ");
    text_add_shell_word(&command, report->history->folder);
    if (report->trail) {
        text_add(&command, " --value=");
        text_add_shell_word(&command, report->trail->name);
    }
    text_format(out, "%sleft out: %zu entr%s, %zu with a change or a gap; all are in: ",
                format->paragraph, count, count == 1 ? "y" : "ies", important);
    format->put_code(out, command.chars);
    text_add_char(out, '\n');
    text_free(&command);
}

static int64_t tokens_of(const char *string)
{
    return estimate_tokens(string, strlen(string));
}

// Returns how many do not fit.
static size_t keep_within(Entries *entries, int64_t room)
{
    size_t left_out = 0;
    for (Rank rank = 0; rank < RANK_COUNT; rank++)
        EACH (entry, *entries)
            if (entry->rank == rank) {
                room -= tokens_of(entry->text);
                entry->kept = room >= 0;
                left_out += !entry->kept;
            }
    return left_out;
}

void history_lay_out(Text *out, const HistoryReport *report, const HistoryFormat *format)
{
    Arena arena = {0};
    Entries entries = report->summary_only ? (Entries){0} : list_entries(&arena, report, format);
    Text text = {0};
    put_summary(&text, report, format);
    const char *summary = text_finish(&text, &arena);
    put_omission(&text, report, format, entries.count, entries.count);
    int64_t room = report->max_tokens ? report->max_tokens - tokens_of(summary) : INT64_MAX;
    size_t left_out = keep_within(&entries, room), important = 0;
    if (left_out)
        left_out = keep_within(&entries, room - tokens_of(text.chars));
    text_free(&text);

    EACH (entry, entries) {
        text_add(out, entry->kept ? entry->text : "");
        important += !entry->kept && entry->rank != RANK_CONTEXT;
    }
    if (left_out)
        put_omission(out, report, format, left_out, important);
    text_add(out, summary);
    arena_free(&arena);
}
