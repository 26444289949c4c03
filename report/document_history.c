// What a report says of a folder of dumps: an entry and a line for each pass, or for each event of
// one value, and then a summary.
#include "ir/autodeploy/autodeploy.h"
#include "report/diff_report.h"
#include "report/history.h"

static const Columns COLUMNS = {{{0, 0, true}, {2, 0, true}, {2, 0, true}}, .are_a_list = true};

static Rank rank_of(const Step *step, const Event *event)
{
    if (event)
        return event_is_change(event) ? RANK_CHANGE : RANK_CONTEXT;
    return step_has_gap(step) || step->numbers.a ? RANK_GAP
           : step->state == STEP_CHANGED         ? RANK_CHANGE
                                                 : RANK_CONTEXT;
}

HistoryLines history_lines(Arena *arena, const HistoryReport *report)
{
    HistoryLines lines = {0};
    const Trail *trail = report->trail;
    size_t next = 0, level = 0;
    EACH (step, report->history->steps) {
        if (!trail || step_has_gap(step))
            PUSH(arena, lines, ((HistoryLine){step}));
        if (trail && next < trail->events.count && trail->events.items[next].step == step)
            PUSH(arena, lines, ((HistoryLine){step, &trail->events.items[next++]}));
    }
    for (Rank rank = 0; rank < RANK_COUNT; rank++)
        EACH (line, lines)
            if (rank_of(line->step, line->event) == rank)
                *line = (HistoryLine){line->step, line->event, rank, ++level};
    return lines;
}

// "no change; 2 weights could not be compared (since 001_cse.irl)", or for an event "replaced by
// %y: 7 nodes became 1 onnx.Gelu". NULL for the first dump.
static const char *outcome_of(Arena *arena, const Step *step, const Event *event)
{
    Text text = {0};
    if (event) {
        text_add(&text, event_kind_name(event->kind));
        if (event->kind == EVENT_REPLACED)
            put(&text, " by %%%s", event->b.label);
        else if (event->a.name && event->b.name && !same(event->a.name, event->b.name))
            put(&text, "%s from %s to %s", event->kind == EVENT_RENAMED ? "" : ", and renamed",
                event->a.name, event->b.name);
        if (event->text)
            put(&text, ": %s", event->text);
    } else {
        put(&text, "%s%s", step->state == STEP_UNREADABLE && step->file ? "cannot be read: " : "",
            step->text ? step->text : "");
        if (step->uncompared)
            put(&text, "; %s could not be compared", counted(step->uncompared, "weight"));
        if (step->numbers.text && (step->state == STEP_CHANGED || !step->numbers.equivalent))
            put(&text, "; %s", step->numbers.text);
    }
    if (step->since)
        put(&text, " (since %s)", step->since);
    return printable_lines(arena, &text);
}

static Entry *entry_of_step(Document *document, const History *history, const Step *step)
{
    size_t place = (size_t)(step - history->steps.items);
    while (document->entries.count <= place)
        document_add(document, TONE_NEUTRAL, NULL,
                     step_title(&history->steps.items[document->entries.count]));
    return document->entries.items[place];
}

void document_note_numbers(Document *document, const History *history, const Step *step,
                           const EquivalenceReport *report)
{
    const Region *gravest = equivalence_first_finding(report->found);
    EACH (region, report->found->regions)
        if (!gravest && region->judgement.verdict != VERDICT_OK)
            gravest = region;
    if (gravest)
        entry_add_region(document, entry_of_step(document, history, step), report, gravest);
}

void document_note_step(Document *document, const History *history, const Step *step,
                        const Model *model, const GraphDiff *diff)
{
    listing_fill(&document->listing, model);
    if (!diff)
        return;
    Entry *entry = entry_of_step(document, history, step);
    EACH (change, diff->changes) {
        if (!change->repeats)
            continue;
        Hunk hunk = hunk_of_change(&document->arena, diff, change);
        if (change->repeats > 1)
            hunk.title = arena_format(&document->arena, "%s ×%zu; this is the first", hunk.title,
                                      change->repeats);
        PUSH(&document->arena, entry->hunks, hunk);
    }
}

static void judge_step(Entry *entry, const Step *step)
{
    const StepNumbers *numbers = &step->numbers;
    entry->verdict = step_state_name(step->state);
    if (numbers->a) {
        entry->tone = TONE_FINDING;
        entry->verdict = "not equivalent";
    } else if (step->state == STEP_CHANGED && !numbers->text) {
        entry->tone = TONE_CHANGE;
    } else if (step_has_gap(step) || (numbers->text && !numbers->equivalent)) {
        entry->tone = TONE_GAP;
        entry->verdict = step->state == STEP_UNREADABLE ? entry->verdict : "incomplete";
    } else if (step->state != STEP_FIRST) {
        entry->tone = TONE_OK;
        entry->verdict = step->state == STEP_CHANGED ? "equivalent" : entry->verdict;
    }
}

static void put_title(Text *out, const Entry *entry, Mark color)
{
    text_add_char(out, (char)(color ? color : RESET));
    put_marked(out, CODE, "%s", entry->name);
    text_format(out, "%c\t", RESET);
}

static void add_step(Document *document, const HistoryReport *report, const Step *step, Text *row)
{
    Entry *entry = report->trail ? document_add(document, TONE_GAP, "incomplete", step_title(step))
                                 : entry_of_step(document, report->history, step);
    // Whatever else a step of a trail did, the value may have been touched unseen.
    if (!report->trail)
        judge_step(entry, step);
    const char *outcome = entry->subject = outcome_of(&document->arena, step, NULL);
    bool is_read = step->state != STEP_UNREADABLE;
    put_title(row, entry, !is_read ? YELLOW : step->state == STEP_CHANGED ? BOLD : PLAIN);
    if (is_read) {
        entry->subject = arena_format(&document->arena, "%s; %s", counted(step->nodes, "node"),
                                      outcome ? outcome : "the first dump");
        text_format(row, "%5zu node%s%s", step->nodes, plural((int64_t)step->nodes),
                    outcome ? "\t" : "");
    }
    if (outcome)
        put_marked(row, CODE, "%s", outcome);
    text_add_char(row, '\n');
}

static void add_event(Document *document, const HistoryLine *line, Text *row)
{
    Arena *arena = &document->arena;
    const Event *event = line->event;
    Entry *entry = document_add(document, event_is_change(event) ? TONE_CHANGE : TONE_OK,
                                event_kind_name(event->kind), step_title(event->step));
    entry->subject = outcome_of(arena, event->step, event);
    Hunk hunk = {.before = {event->a.lines.items, event->a.lines.count},
                 .after = {event->b.lines.items, event->b.lines.count}};
    PUSH(arena, entry->hunks, hunk);
    put_title(row, entry, BOLD);
    put_marked(row, CODE, "%s", entry->subject);
    text_add_char(row, '\n');
    Text *out = document_add_block(document, (Block){BLOCK_DIFF, line->level});
    bool is_present = event->kind == EVENT_PRESENT;
    put_signed(out, RED, "  - ", hunk.before, 0);
    put_signed(out, is_present ? PLAIN : GREEN, is_present ? "    " : "  + ", hunk.after, 0);
}

static void put_summary(Text *out, const HistoryReport *report)
{
    const History *history = report->history;
    size_t passes = history->steps.count - history->graph_count,
           unreadable = history_count(history, STEP_UNREADABLE);
    if (passes == 0) {
        put(out, "there is only one dump%s, so nothing was compared",
            history->graph_count > 1 ? " of each graph" : "");
        return;
    }
    put(out, "%zu of %zu pass%s changed ",
        report->trail ? trail_change_count(report->trail) : history_count(history, STEP_CHANGED),
        passes, passes == 1 ? "" : "es");
    if (report->trail)
        put_marked(out, CODE, "%s", report->trail->name);
    else
        text_add(out, history->graph_count > 1 ? "their graph" : "the graph");
    size_t compared = 0, equivalent = 0, drawn = 0;
    EACH (step, history->steps) {
        compared += step->numbers.text != NULL;
        equivalent += step->numbers.equivalent;
        drawn += step->numbers.weights.drawn;
    }
    text_add(out, compared && compared == equivalent ? ", and none the numbers" : "");
    text_add(out, drawn ? "; the weights were made up" : "");
    if (unreadable) {
        put(out, "; %s could not be read", counted(unreadable, "dump"));
    } else if (history_lone_step(history)) {
        text_add(out, "; nothing was compared with ");
        put_marked(out, CODE, "%s", step_title(history_lone_step(history)));
        text_add(out, ", the only dump of its graph");
    } else if (history_missing_rank(history)) {
        put(out, "; %s", history_missing_rank(history));
    } else if (!history_is_complete(history)) {
        text_add(out, "; some weights could not be compared");
    }
    if (history->absence) {
        text_add(out, "; ");
        put_marked(out, CODE, "%s", history->absence);
    }
    if (history->is_autodeploy)
        text_add(out, "; " AUTODEPLOY_CAVEAT);
}

// The listing is of the last dump, so a pass marks those of its results that are still there.
static void mark_rows(Document *document, const History *history)
{
    Arena *arena = &document->arena;
    const Listing *listing = &document->listing;
    Map rows = {0};
    EACH (row, listing->rows)
        if (row->name)
            map_put(arena, &rows, row->name, row);
    EACH (step, history->steps) {
        if (!same(step->graph, history->steps.items[history->steps.count - 1].graph))
            continue;
        Entry *entry = entry_of_step(document, history, step);
        EACH (change, step->changes) {
            const Row *row = change->b ? map_get(&rows, printable(arena, change->b)) : NULL;
            if (row)
                PUSH(arena, entry->rows, (size_t)(row - listing->rows.items));
        }
    }
}

// The pass that broke the numbers is the answer, and the count of changes only a note.
static void lead_with_finding(Document *document)
{
    EACH (entry, document->entries)
        if ((*entry)->tone == TONE_FINDING) {
            document->notes = document->headline;
            document->headline =
                arena_format(&document->arena, "not equivalent after %s", (*entry)->name);
            return;
        }
}

static bool is_idle(const Step *step)
{
    return step->state == STEP_UNCHANGED && !step_has_gap(step) &&
           (!step->numbers.text || step->numbers.equivalent);
}

// How many lines from `first` on say the same of passes that changed nothing; or else 1.
static size_t idle_run(Arena *arena, const HistoryLine *first, const HistoryLine *end)
{
    const char *outcome = outcome_of(arena, first->step, NULL);
    const HistoryLine *line = first;
    while (line < end && !line->event && is_idle(line->step) &&
           same(outcome_of(arena, line->step, NULL), outcome))
        line++;
    return MAX((size_t)(line - first), 1);
}

// A page and JUnit still have an entry for each.
static void add_idle_run(Document *document, const HistoryReport *report, const HistoryLine *first,
                         size_t count, Text *row)
{
    Text unshown = {0};
    for (size_t i = 0; i < count; i++)
        add_step(document, report, first[i].step, &unshown);
    text_free(&unshown);
    const Step *from = first->step, *to = first[count - 1].step;
    text_format(row, "%zu passes\t%5zu node%s\t", count, to->nodes, plural((int64_t)to->nodes));
    put_marked(row, CODE, "%s", outcome_of(&document->arena, to, NULL));
    text_add(row, count > 2 ? " from " : " in ");
    put_marked(row, CODE, "%s", step_title(from));
    text_add(row, count > 2 ? " to " : " or ");
    put_marked(row, CODE, "%s", step_title(to));
    text_add_char(row, '\n');
}

static void add_lines(Document *document, const HistoryReport *report)
{
    static const char *const NOUNS[RANK_COUNT] = {"failed or incomplete step", "changed step",
                                                  "other step"};
    memcpy(document->nouns, NOUNS, sizeof NOUNS);
    document->columns = COLUMNS;
    HistoryLines lines = history_lines(&document->arena, report);
    for (size_t i = 0, count; i < lines.count; i += count) {
        const HistoryLine *line = &lines.items[i];
        count = idle_run(&document->arena, line, lines.items + lines.count);
        Text *row = document_add_block(
            document, (Block){BLOCK_PROSE, line->level, .noun = line->rank, .count = count});
        if (line->event)
            add_event(document, line, row);
        else if (count > 1)
            add_idle_run(document, report, line, count, row);
        else
            add_step(document, report, line->step, row);
    }
    text_format(document_add_block(document, (Block){BLOCK_PROSE}), "left out: %c; see %c%s%c\n",
                LEFT_OUT, CODE, document->options.command, CODE);
}

void document_of_history(Document *document, const HistoryReport *report, const char *verdict)
{
    const History *history = report->history;
    document->lists_all = true;
    // It starts with a file's name, which must not start a line of a fenced block.
    if (verdict)
        text_format(document_add_block(document, (Block){BLOCK_TEXT}), "%s%s",
                    document->options.format == FORMAT_MARKDOWN ? "after " : "", verdict);
    if (!document->options.quiet || document_is_page(document))
        add_lines(document, report);
    if (!report->trail)
        mark_rows(document, history);
    const Step *lone = history_lone_step(history);
    if (lone)
        document_add(document, TONE_GAP, "uncompared", step_title(lone))->subject =
            "the only dump of its graph";
    Text summary = {0};
    put_summary(&summary, report);
    document_add_headline(document, &summary);
    lead_with_finding(document);
}
