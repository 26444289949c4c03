// The JSON report of a folder of dumps.
#include "report/history.h"
#include "report/json.h"

typedef struct Contents {
    const HistoryReport *report;
    HistoryLines lines;
} Contents;

static void add_step(cJSON *entry, const Step *step, bool lists_changes)
{
    json_add_string(entry, "file", step->file);
    json_add_string(entry, "pass", step->pass);
    add_if_set(entry, "stage", step->stage);
    add_if_set(entry, "graph", step->graph);
    if (step->world_size)
        json_add_int(entry, "ranks", (int64_t)step->world_size);
    add_if_set(entry, "missing_rank", step->missing_rank);
    json_add_string(entry, "state", step_state_name(step->state));
    json_add_string(entry, "text", step->text);
    if (step->state != STEP_UNREADABLE)
        json_add_int(entry, "nodes", (int64_t)step->nodes);
    if (step->state != STEP_CHANGED && step->state != STEP_UNCHANGED)
        return;
    add_if_set(entry, "since", step->since);
    if (step->uncompared)
        json_add_int(entry, "uncompared", (int64_t)step->uncompared);
    if (step->numbers.text) {
        cJSON *numeric = equivalence_add_outcome(entry, step->numbers.equivalent, step->numbers.a,
                                                 step->numbers.b);
        add_made_up(numeric, step->numbers.weights);
        add_caching(numeric, step->numbers.caching);
        if (step->world_size) { // only these say which rank it is, and what was assumed
            json_add_string(numeric, "text", step->numbers.text);
            add_if_set(numeric, "why", step->numbers.why);
        }
    }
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
        add_if_set(item, "module", change->module);
        add_if_set(item, "line", change->line);
    }
}

static void add_event(cJSON *entry, const Event *event)
{
    json_add_string(entry, "file", event->step->file);
    json_add_string(entry, "pass", event->step->pass);
    json_add_string(entry, "kind", event_kind_name(event->kind));
    json_add_string(entry, "text", event->text);
    json_add_string(entry, "a", event->a.name);
    json_add_string(entry, "b", event->b.name);
    add_strings(entry, "before", event->a.lines.items, event->a.lines.count);
    add_strings(entry, "after", event->b.lines.items, event->b.lines.count);
}

// Up to the number of lines, a level keeps that many and lists no step's changes. The next is all.
static void fill(Document *document, const void *context, size_t level)
{
    const Contents *c = context;
    bool is_whole = level > c->lines.count;
    cJSON *root = document_json(document, "irlens.history/1");
    cJSON *steps = json_add_array(root, "steps");
    cJSON *events = c->report->trail ? json_add_array(root, "events") : NULL;
    EACH (line, c->lines)
        if (line->level <= level && line->event)
            add_event(json_add_object(events, NULL), line->event);
        else if (line->level <= level && !is_whole)
            add_step(json_add_object(steps, NULL), line->step, false);
    if (is_whole)
        EACH (step, c->report->history->steps)
            add_step(json_add_object(steps, NULL), step, true);
    else
        add_left_out(document, "entries", c->lines.count - level);
}

void json_of_history(Document *document, const HistoryReport *report)
{
    Contents contents = {report, history_lines(&document->arena, report)};
    document_fit_json(document, contents.lines.count + 1, fill, &contents);
}
