// What a page or a JUnit file says of two graphs: an entry for each change and each rewritten
// region.
#include "ir/text/ir_text.h"
#include "report/diff_report.h"
#include "report/document.h"
#include "report/evidence.h"
#include "report/phrases.h"

static Lines lines_of_change(Arena *arena, const GraphDiff *diff, const Change *change, bool is_old)
{
    const ChangeSide *side = is_old ? &change->a : &change->b;
    Lines lines = {0};
    for (size_t i = 0; i < side->values.count + side->nodes.count; i++) {
        Text line = {0};
        put_change_line(&line, diff, change, is_old, i);
        PUSH(arena, lines, printable_lines(arena, &line));
    }
    return lines;
}

void entry_add_change(Document *document, Entry *entry, const GraphDiff *diff, const Change *change)
{
    Arena *arena = &document->arena;
    Hunk hunk = {printable(arena, change_title(arena, diff, change)),
                 printable(arena, change_detail(arena, change)),
                 lines_of_change(arena, diff, change, true),
                 lines_of_change(arena, diff, change, false)};
    PUSH(arena, entry->hunks, hunk);
}

// A weight or an input has no nodes, and is shown itself.
static Lines lines_of_region(Arena *arena, const Model *model, const Value *value,
                             const Nodes *nodes)
{
    Lines lines = {0};
    Text line = {0};
    EACH (node, *nodes) {
        ir_print_node_line(&line, model, *node);
        PUSH(arena, lines, printable_lines(arena, &line));
    }
    if (value && !nodes->count) {
        if (value->producer)
            ir_print_node_line(&line, model, value->producer);
        else
            ir_print_declaration_line(&line, model, value->data ? "weight" : "input", value);
        PUSH(arena, lines, printable_lines(arena, &line));
    }
    return lines;
}

void entry_add_region(Document *document, Entry *entry, const EquivalenceReport *report,
                      const Region *region)
{
    Arena *arena = &document->arena;
    const Judgement *j = &region->judgement;
    Hunk hunk = {verdict_is_finding(j->verdict) ? "These do not compute the same" : NULL, NULL,
                 lines_of_region(arena, report->a, region->a, &region->a_nodes),
                 lines_of_region(arena, report->b, region->b, &region->b_nodes)};
    PUSH(arena, entry->hunks, hunk);
    Text details = {0};
    if (region->trial)
        text_format(&details, "it shows where %s\n", region->trial);
    if (j->reason)
        text_format(&details, "%s\n", entry->group = printable(arena, j->reason));
    else if (verdict_is_finding(j->verdict))
        put_evidence(&details, j);
    EACH (note, region->notes)
        text_format(&details, "%s\n", *note);
    entry->details = printable_lines(arena, &details);
    entry->portrait = portrait_copy(arena, j->portrait);
    Cause cause = region_cause(arena, region);
    entry_set_cause(document, entry, &cause);
    if (cause.at)
        entry->site = site_of(arena, report->a, cause.at);
}

static void add_rows_of_nodes(Document *document, Entry *entry, const Nodes *nodes)
{
    EACH (node, *nodes)
        entry_add_row(document, entry, node_result(*node));
}

static void add_regions(Document *document, const EquivalenceReport *report)
{
    document->measures[0] = (Measure){
        "score", "of each rewritten region, in standard deviations of rounding", SCORE_LIMIT};
    EACH (region, report->found->regions) {
        Verdict verdict = region->judgement.verdict;
        const Value *value = region->b ? region->b : region->a;
        Entry *entry =
            document_add(document, tone_of_verdict(verdict), verdict_name(verdict), value->name);
        entry->label = printable(&document->arena, value->label);
        entry->measures[0] = region->judgement.score;
        document->measures[0].highest_limit =
            fmax(document->measures[0].highest_limit, region->judgement.tally.threshold);
        add_rows_of_nodes(document, entry, &region->b_nodes);
        entry_add_row(document, entry, region->b);
        entry_add_region(document, entry, report, region);
    }
    if (!report->found->regions.count)
        document_add(document, TONE_OK, "equivalent", "the graphs");
}

static void add_changes(Document *document, const GraphDiff *diff)
{
    EACH (change, diff->changes) {
        const char *name = change->b.name ? change->b.name : change->a.name;
        Entry *entry = document_add(document, TONE_CHANGE, change_kind_name(change->kind),
                                    name ? name : change_title(&document->arena, diff, change));
        entry_add_change(document, entry, diff, change);
        entry->group = entry->hunks.items->title;
        EACH (value, change->b.values)
            entry_add_row(document, entry, *value);
        add_rows_of_nodes(document, entry, &change->b.nodes);
    }
}

static void add_uncompared(Document *document, const GraphDiff *diff)
{
    EACH (weight, diff->uncompared) {
        Entry *entry = document_add(document, TONE_GAP, "uncompared", (*weight)->name);
        entry->group = entry->details = "the elements of this weight could not be read";
        entry_add_row(document, entry, diff->a_to_b[(*weight)->id]);
    }
}

// The copies that the numbers came from have more types, and keep the ids of the models' values.
void document_of_diff(Document *document, const GraphDiff *diff, const EquivalenceReport *numeric)
{
    Text text = {0};
    listing_fill(&document->listing, numeric ? numeric->b : diff->b);
    if (numeric) {
        document->changes_pass = true;
        add_regions(document, numeric);
        equivalence_put_verdict(&text, numeric->found, false);
        document->headline = printable_lines(&document->arena, &text);
    }
    if (numeric && diff->a->dialect != diff->b->dialect)
        return;
    add_changes(document, diff);
    put_diff_headline(&text, diff);
    *(numeric ? &document->notes : &document->headline) = printable_lines(&document->arena, &text);
    if (!numeric)
        add_uncompared(document, diff);
    if (!document->entries.count)
        document_add(document, TONE_OK, "unchanged", "the graph");
}
