// What a page or a JUnit file says of a folder of dumps: an entry for each pass.
#include "report/document.h"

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
        entry_add_change(document, entry, diff, change);
        Hunk *hunk = &entry->hunks.items[entry->hunks.count - 1];
        if (change->repeats > 1)
            hunk->title = arena_format(&document->arena, "%s ×%zu; this is the first", hunk->title,
                                       change->repeats);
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

static void describe_step(Document *document, Entry *entry, const Step *step)
{
    Text text = {0};
    put_step_outcome(&text, step);
    const char *outcome = text.length ? text.chars : "the first dump";
    if (step->state != STEP_UNREADABLE)
        outcome = arena_format(&document->arena, "%zu node%s; %s", step->nodes,
                               plural((int64_t)step->nodes), outcome);
    entry->subject = printable(&document->arena, outcome);
    text_free(&text);
    judge_step(entry, step);
}

static Lines lines_of_event(Arena *arena, const EventSide *side)
{
    Lines lines = {0};
    EACH (line, side->lines)
        PUSH(arena, lines, printable(arena, *line));
    return lines;
}

static void add_event(Document *document, const Event *event)
{
    Arena *arena = &document->arena;
    Entry *entry = document_add(document, event_is_change(event) ? TONE_CHANGE : TONE_OK,
                                event_kind_name(event->kind), step_title(event->step));
    Text outcome = {0};
    put_event_outcome(&outcome, event);
    entry->subject = printable(arena, outcome.chars);
    text_free(&outcome);
    Hunk hunk = {NULL, NULL, lines_of_event(arena, &event->a), lines_of_event(arena, &event->b)};
    PUSH(arena, entry->hunks, hunk);
}

// Whatever else the step did, the value may have been touched unseen.
static void add_gap_in_trail(Document *document, const Step *step)
{
    Entry *entry = document_add(document, TONE_GAP, NULL, step_title(step));
    describe_step(document, entry, step);
    entry->tone = TONE_GAP;
    entry->verdict = "incomplete";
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

void document_of_history(Document *document, const HistoryReport *report)
{
    const History *history = report->history;
    document->lists_all = true;
    HistoryEntries entries = history_entries(&document->arena, report);
    EACH (entry, entries)
        if (entry->event)
            add_event(document, entry->event);
        else if (report->trail)
            add_gap_in_trail(document, entry->step);
        else
            describe_step(document, entry_of_step(document, history, entry->step), entry->step);
    if (!report->trail)
        mark_rows(document, history);
    const Step *lone = history_lone_step(history);
    if (lone)
        document_add(document, TONE_GAP, "uncompared", step_title(lone))->subject =
            "the only dump of its graph";
    Text headline = {0};
    report_history_text(&headline, &(HistoryReport){history, report->trail, .summary_only = true});
    document->headline = printable_lines(&document->arena, &headline);
    lead_with_finding(document);
}
