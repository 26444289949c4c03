// What a report says of two graphs: whether they compute the same, if that was asked, and what
// changed. A page has an entry for each rewritten region and each change.
#include "report/diff_report.h"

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
        PUSH(&document->arena, entry->hunks, hunk_of_change(&document->arena, diff, change));
        entry->group = entry->hunks.items->title;
        EACH (value, change->b.values)
            entry_add_row(document, entry, *value);
        add_rows_of_nodes(document, entry, &change->b.nodes);
    }
}

static void add_uncompared(Document *document, const GraphDiff *diff)
{
    EACH (weight, diff->uncompared) {
        Entry *entry = document_add_gap(document, "uncompared", (*weight)->name,
                                        "the elements of this weight could not be read");
        entry_add_row(document, entry, diff->a_to_b[(*weight)->id]);
    }
}

// "3 changes: 1 added, ...". It quotes nothing from the models.
static void put_headline(Text *out, const GraphDiff *diff)
{
    if (diff->a->dialect != diff->b->dialect) {
        text_add(out, "not comparable by structure");
        return;
    }
    text_add(out, diff->changes.count      ? counted(diff->changes.count, "change")
                  : diff->uncompared.count ? "no difference in structure"
                                           : "no difference");
    const size_t counts[] = {diff->added, diff->removed, diff->changed, diff->renamed};
    const char *const words[] = {"added", "removed", "changed", "renamed"};
    for (size_t i = 0, listed = 0; i < COUNT_OF(counts); i++)
        if (counts[i])
            put(out, "%s%s %s", listed++ ? ", " : ": ", grouped(counts[i]), words[i]);
    if (diff->elsewhere)
        put(out, "%s; %s elsewhere", diff->changes.count ? "" : " in this part",
            counted(diff->elsewhere, "change"));
    if (diff->uncompared.count)
        put(out, "; %s not compared", counted(diff->uncompared.count, "weight"));
    if (diff->ignored)
        put(out, "; the elements of %s ignored", counted(diff->ignored, "learned weight"));
}

// The copies that the numbers came from have more types, and keep the ids of the models' values.
static void add_entries(Document *document, const GraphDiff *diff, const EquivalenceReport *numeric)
{
    listing_fill(&document->listing, numeric ? numeric->b : diff->b);
    if (numeric) {
        add_regions(document, numeric);
        document->changes_pass = true;
        document->notes = document->headline;
        document->headline = equivalence_verdict(&document->arena, numeric->found);
    }
    Text notes = {0};
    put_lines_after(&notes, "", document->notes);
    put_demotions(&notes, &document->arena, diff);
    document->notes = notes.length ? finish_unmarked(&notes, &document->arena) : NULL;
    if (!numeric || diff->a->dialect == diff->b->dialect)
        add_changes(document, diff);
    if (!numeric)
        add_uncompared(document, diff);
    if (!document->entries.count)
        document_add(document, TONE_OK, "unchanged", "the graph");
}

void document_of_diff(Document *document, const GraphDiff *diff, const EquivalenceReport *numeric)
{
    bool is_page = document_is_page(document), quiet = document->options.quiet;
    if (numeric && !is_page)
        put_equivalence(document_add_block(document, (Block){BLOCK_TEXT}), NULL, numeric, quiet);
    // Across dialects every node differs, which says nothing.
    if (!numeric || diff->a->dialect == diff->b->dialect) {
        Text headline = {0};
        text_add_char(&headline, BOLD);
        put_headline(&headline, diff);
        text_add_char(&headline, RESET);
        document_add_headline(document, &headline);
        if (!is_page && !quiet)
            diff_add_hunks(document, diff);
    }
    if (is_page)
        add_entries(document, diff, numeric);
}
