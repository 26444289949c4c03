// The JSON report of a folder of dumps.
#include "report/equivalence.h"
#include "report/history.h"
#include "report/tokens.h"

typedef struct Contents {
    const HistoryReport *report;
    HistoryEntries entries;
} Contents;

static void add_step(cJSON *entry, const Step *step, bool lists_changes)
{
    json_add_string(entry, "file", step->file);
    json_add_string(entry, "pass", step->pass);
    if (step->stage)
        json_add_string(entry, "stage", step->stage);
    if (step->graph)
        json_add_string(entry, "graph", step->graph);
    json_add_string(entry, "state", step_state_name(step->state));
    json_add_string(entry, "text", step->text);
    if (step->state != STEP_UNREADABLE)
        json_add_int(entry, "nodes", (int64_t)step->nodes);
    if (step->state != STEP_CHANGED && step->state != STEP_UNCHANGED)
        return;
    if (step->since)
        json_add_string(entry, "since", step->since);
    if (step->uncompared)
        json_add_int(entry, "uncompared", (int64_t)step->uncompared);
    if (step->numbers.text)
        equivalence_add_outcome(entry, step->numbers.equivalent, step->numbers.a, step->numbers.b);
    cJSON *summary = json_add_object(entry, "summary");
    json_add_int(summary, "added", (int64_t)step->added);
    json_add_int(summary, "removed", (int64_t)step->removed);
    json_add_int(summary, "changed", (int64_t)step->changed);
    json_add_int(summary, "renamed", (int64_t)step->renamed);
    if (!lists_changes)
        return;
    cJSON *changes = json_add_array(entry, "changes");
    EACH (change, step->changes) {
        cJSON *item = json_add_object(changes, NULL);
        json_add_string(item, "kind", change_kind_name(change->kind));
        json_add_string(item, "a", change->a);
        json_add_string(item, "b", change->b);
    }
}

static void add_lines(cJSON *lines, const EventSide *side)
{
    EACH (line, side->lines)
        json_add_string(lines, NULL, *line);
}

static void add_event(cJSON *entry, const Event *event)
{
    json_add_string(entry, "file", event->step->file);
    json_add_string(entry, "pass", event->step->pass);
    json_add_string(entry, "kind", event_kind_name(event->kind));
    json_add_string(entry, "text", event->text);
    json_add_string(entry, "a", event->a.name);
    json_add_string(entry, "b", event->b.name);
    add_lines(json_add_array(entry, "before"), &event->a);
    add_lines(json_add_array(entry, "after"), &event->b);
}

static void add_whole(cJSON *steps, cJSON *events, const HistoryReport *report)
{
    EACH (step, report->history->steps)
        add_step(json_add_object(steps, NULL), step, true);
    if (report->trail)
        EACH (event, report->trail->events)
            add_event(json_add_object(events, NULL), event);
}

// Up to the number of entries, a level keeps that many and lists no step's changes. The next is
// all.
static void put_document(void *context, Text *out, size_t level)
{
    const Contents *contents = context;
    Arena arena = {0};
    cJSON *document = json_new_document(&arena);
    json_add_string(document, "schema", "irlens.history/1");
    cJSON *steps = json_add_array(document, "steps");
    cJSON *events = contents->report->trail ? json_add_array(document, "events") : NULL;
    if (level > contents->entries.count) {
        add_whole(steps, events, contents->report);
    } else {
        EACH (entry, contents->entries)
            if (entry->place < level && entry->event)
                add_event(json_add_object(events, NULL), entry->event);
            else if (entry->place < level)
                add_step(json_add_object(steps, NULL), entry->step, false);
        cJSON *left_out = json_add_object(document, "left_out");
        json_add_int(left_out, "entries", (int64_t)(contents->entries.count - level));
        json_add_string(left_out, "command", contents->report->command);
    }
    json_print(out, document, true);
    text_add_char(out, '\n');
    arena_free(&arena);
}

void report_history_json(Text *out, const HistoryReport *report)
{
    Arena arena = {0};
    Contents contents = {report, history_entries(&arena, report)};
    fit_to_tokens(out, report->max_tokens ? report->max_tokens : INT64_MAX,
                  contents.entries.count + 1, put_document, &contents);
    arena_free(&arena);
}
