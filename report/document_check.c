// What a report of `check` says: an entry for each value and each gap, and the notes around them.
#include "ir/text/ir_text.h"
#include "report/document.h"
#include "report/evidence.h"
#include "report/matching.h"
#include "report/omissions.h"

static const char *heading_of(Arena *arena, const Model *model, const Judgement *j)
{
    const Node *node = j->value->producer;
    Text text = {0};
    if (node)
        ir_print_node_brief(&text, model, node);
    else if (!j->is_carried)
        text_format(&text, "weight %%%s", j->value->label);
    text_format(&text, j->is_carried ? "input '%s'  " : "\n  '%s'  ",
                printable(arena, j->value->name));
    type_print(&text, NULL, &j->captured);
    put_source(&text, node);
    if (j->is_carried)
        text_format(&text, "\n  %s", printable(arena, j->cause.text));
    return text_finish(&text, arena);
}

// A cause that fits one node clears the rest of the span.
static void add_suspects(Document *document, Entry *entry, const Model *model, const Judgement *j)
{
    Arena *arena = &document->arena;
    const Value *at = j->cause.at;
    Text extent = {0};
    EACH (value, j->span) {
        PUSH(arena, entry->span, (*value)->producer ? site_of(arena, model, *value)->text : NULL);
        if (!at && *value != j->value) {
            PUSH(arena, entry->suspects, printable(arena, (*value)->name));
            entry_add_row(document, entry, *value);
        }
    }
    if (at == j->value) {
        text_add(&extent,
                 "the cause fits this node, and none of those before it that the capture lacks");
    } else if (at) {
        Site *site = site_of(arena, model, at);
        entry_add_row(document, entry, at);
        site->row = entry->rows.count ? entry->rows.items[0] + 1 : 0;
        entry->site = site;
    } else if (j->span.count > 1) {
        text_add(&extent, "the fault is here, or in one of ");
        put_count(&extent, (int64_t)j->span.count - 1, "value");
        text_add(&extent, " before it that the capture lacks");
    }
    entry->extent = printable_lines(arena, &extent);
}

// NULL if there is none to suggest.
static const char *extract_command(Arena *arena, const Judgement *j, const ReportStyle *style)
{
    if (!style->extract_flags || !j->value->producer)
        return NULL;
    // Neither operand may look like a flag.
    const char *path = style->model->path, *name = j->value->name;
    Text text = {0};
    text_add(&text, path[0] == '-' ? "next:  irlens extract ./" : "next:  irlens extract ");
    text_add_shell_word(&text, path);
    text_add(&text, name[0] == '-' ? " %" : " ");
    text_add_shell_word(&text, name[0] == '-' ? j->value->label : name);
    text_add(&text, style->extract_flags);
    return printable_lines(arena, &text);
}

static void describe_finding(Document *document, Entry *entry, const ReportStyle *style,
                             const CheckReport *report, const Judgement *j)
{
    Arena *arena = &document->arena;
    entry->heading = heading_of(arena, style->model, j);
    entry->urgency = j->verdict == VERDICT_WRONG ? MOST_URGENT : j->verdict == VERDICT_OVERFLOW;
    entry->next = extract_command(arena, j, style);
    entry_set_cause(document, entry, &j->cause);
    if (j->is_carried) {
        entry->is_carried = true;
        entry->details = j->cause.kind ? NULL : printable(arena, j->cause.text);
        return;
    }
    add_suspects(document, entry, style->model, j);
    Text text = {0};
    put_evidence(&text, j);
    put_key(&text, report, j);
    entry->details = printable_lines(arena, &text);
    put_next(&text, j);
    entry->advice = printable_lines(arena, &text);
}

static void add_judgement(Document *document, const ReportStyle *style, const CheckReport *report,
                          size_t step, const Judgement *j)
{
    Arena *arena = &document->arena;
    Entry *entry = document_add(document, tone_of_verdict(j->verdict), verdict_name(j->verdict),
                                j->value->name);
    entry->step = step;
    entry->label = printable(arena, j->value->label);
    // Both figures count only finite elements, and so would make a value with a NaN look sound.
    bool has_nan = j->verdict != VERDICT_OK && j->tally.captured_nan;
    entry->measures[0] = has_nan && j->origin ? NAN : j->score;
    document->measures[0].highest_limit =
        fmax(document->measures[0].highest_limit, j->tally.threshold);
    entry->measures[1] = j->is_carried || isnan(j->drift) ? NAN : has_nan ? INFINITY : j->drift;
    entry->portrait = j->portrait;
    if (entry->tone == TONE_FINDING)
        describe_finding(document, entry, style, report, j);
    else if (j->reason)
        entry->details = entry->group = printable(arena, j->reason);
    else if (j->origin)
        entry->details =
            arena_format(arena, "it follows from the finding at %%%s", j->origin->label);
    entry_add_row(document, entry, j->value);
}

static void add_gap(Document *document, size_t step, const char *name, const char *why)
{
    Entry *entry = document_add(document, TONE_GAP, "unmatched", name);
    entry->step = step;
    entry->topic = TOPIC_STRAY;
    entry->group = entry->details = printable(&document->arena, why);
}

static void put_headline(Text *out, const Document *document)
{
    const Entry *first = NULL;
    int64_t counts[TONE_COUNT] = {0};
    EACH (entry, document->entries)
        if (!counts[(*entry)->tone]++ && (*entry)->tone == TONE_FINDING)
            first = *entry;
    if (first) {
        put_count(out, counts[TONE_FINDING], "finding");
        text_format(out, ", %sat %%%s", counts[TONE_FINDING] > 1 ? "the first " : "", first->label);
        if (document->steps.count > 1)
            text_format(out, " in step %lld", (long long)document->steps.items[first->step]);
        if (first->site)
            text_format(out, ", caused at %%%s", first->site->label);
    } else if (counts[TONE_OK]) {
        text_add(out, "no finding in ");
        put_count(out, counts[TONE_OK], "value");
        text_add(out, counts[TONE_GAP] ? ", but not everything was checked" : "");
    } else {
        text_add(out, "nothing was checked");
    }
}

static void put_ruled_count(Text *out, const CheckReports *reports)
{
    int64_t ruled = 0;
    EACH (report, *reports)
        EACH (j, report->values)
            ruled += j->ruling != NULL;
    if (!ruled)
        return;
    put_count(out, ruled, "value");
    text_add(out, " judged by your tolerance\n");
}

static void put_uncovered(Text *out, const char *start, const CheckReport *report)
{
    if (!report->nodes_uncovered)
        return;
    text_format(out, "%sthe capture says nothing of ", start);
    put_count(out, (int64_t)report->nodes_uncovered, "node");
    text_add(out, " on the way to the outputs");
    put_uncovered_modules(out, report);
    text_add(out, "\n");
}

static void put_notes(Text *out, const CheckReports *reports)
{
    const CheckReport *sparsest = reports->items;
    EACH (report, *reports)
        sparsest = report->nodes_uncovered > sparsest->nodes_uncovered ? report : sparsest;
    put_uncovered(out, "", sparsest);
    EACH (report, *reports)
        if (put_asked_for_nan(out, report))
            break;
    put_matching(out, reports->items);
    put_carried_count(out, reports);
    put_ruled_count(out, reports);
    put_device(out, reports->items);
}

static void put_remarks(Text *out, const CheckReport *report)
{
    double coarsest = 0;
    size_t ruled = 0;
    EACH (j, report->values) {
        coarsest =
            j->verdict == VERDICT_OK && !j->ruling ? fmax(coarsest, j->resolution) : coarsest;
        ruled += j->ruling != NULL;
    }
    if (report->counts[VERDICT_OK] == report->values.count && coarsest > 0)
        text_format(out, " (coarsest resolution %.2g)", coarsest);
    if (ruled)
        text_format(out, "; %zu judged by your tolerance", ruled);
}

static void add_overview(Document *document, const CheckReport *report)
{
    Arena *arena = &document->arena;
    Overview *overview = &document->overview;
    Text text = {0};
    put_count(&text, (int64_t)report->values.count, "value");
    overview->total = text_finish(&text, arena);
    for (Verdict verdict = 0; verdict < VERDICT_COUNT; verdict++)
        document_add_tally(document, verdict_name(verdict), tone_of_verdict(verdict),
                           report->counts[verdict]);
    put_remarks(&text, report);
    overview->remarks = text_finish(&text, arena);
    if (report->nodes_uncovered) {
        text_add(&text, "; ");
        put_count(&text, (int64_t)report->nodes_uncovered, "node");
        text_add(&text, " uncovered");
    }
    put_omissions_briefly(&text, &report->omissions);
    overview->gaps = text_finish(&text, arena);
    put_uncovered(&text, "note  ", report);
    put_asked_for_nan(&text, report);
    put_matching(&text, report);
    put_drift(&text, report);
    overview->notes = text_finish(&text, arena);
    put_device(&text, report);
    overview->closing = text_finish(&text, arena);
}

void document_of_check(Document *document, const CheckReports *reports, const ReportStyle *style)
{
    EACH (report, *reports)
        PUSH(&document->arena, document->steps, report->step);
    document->measures[0] =
        (Measure){"score", "the worst error, in standard deviations of rounding", SCORE_LIMIT};
    document->measures[1] = (Measure){"drift", "the relative L2 error that has built up"};
    document->unmarked = "not judged";
    if (style->has_listing)
        listing_fill(&document->listing, style->model);
    for (size_t step = 0; step < reports->count; step++) {
        const CheckReport *report = &reports->items[step];
        document_add_omissions(document, &report->omissions, step);
        if (report->mismatch) {
            add_gap(document, step, "the capture", report->mismatch);
            continue;
        }
        EACH (j, report->values)
            add_judgement(document, style, report, step, j);
        EACH (key, report->unmatched)
            add_gap(document, step, *key, "the model has no value for this key");
    }
    Text text = {0};
    put_headline(&text, document);
    document->headline = printable_lines(&document->arena, &text);
    put_notes(&text, reports);
    document->notes = printable_lines(&document->arena, &text);

    const CheckReport *shown = &reports->items[style->shown];
    document->overview.step = style->shown;
    document->overview.size =
        style->model->value_count + shown->unmatched.count + shown->omissions.count;
    if (!shown->mismatch)
        add_overview(document, shown);
    if (reports->count == 1)
        return;
    put_carried_count(&text, reports);
    document->overview.series_notes = text_finish(&text, &document->arena);
    put_series_summary(&text, reports);
    document->overview.series_summary = text_finish(&text, &document->arena);
}
