#include "report/carry.h"
#include "report/document.h"
#include "report/evidence.h"
#include "report/matching.h"
#include "report/omissions.h"
#include "report/phrases.h"

static void put_finding(Text *out, const CheckReport *report, const Judgement *j)
{
    if (j->is_carried) {
        text_add_printable(out, j->cause.kind ? "" : j->cause.text);
        return;
    }
    put_evidence(out, j);
    put_key(out, report, j);
    if (j->cause.at == j->value) {
        text_add(out,
                 "the cause fits this node, and none of those before it that the capture lacks\n");
    } else if (j->span.count > 1 && !j->cause.at) {
        text_add(out, "the fault is here, or in one of ");
        put_count(out, (int64_t)j->span.count - 1, "value");
        text_add(out, " before it that the capture lacks\n");
    }
    put_next(out, j);
}

// A cause that fits one node clears the rest of the span.
static void add_suspects(Document *document, Entry *entry, const Model *model, const Judgement *j)
{
    const Value *at = j->cause.at;
    if (!at) {
        EACH (value, j->span)
            if (*value != j->value)
                entry_add_row(document, entry, *value);
    } else if (at != j->value) {
        Site *site = site_of(&document->arena, model, at);
        site->row = document->listing.row_of[at->id];
        entry->site = site;
        entry_add_row(document, entry, at);
    }
}

static Entry *add_judgement(Document *document, const Model *model, const CheckReport *report,
                            size_t step, const Judgement *j)
{
    Arena *arena = &document->arena;
    Entry *entry = document_add(document, tone_of_verdict(j->verdict), verdict_name(j->verdict),
                                j->value->name);
    entry->step = step;
    entry->label = printable(arena, j->value->label);
    // Both figures count only finite elements, and so would make a spoilt value look sound.
    bool is_spoilt = j->verdict != VERDICT_OK && j->tally.captured_nan;
    entry->measures[0] = is_spoilt && j->origin ? NAN : j->score;
    document->measures[0].highest_limit =
        fmax(document->measures[0].highest_limit, j->tally.threshold);
    entry->measures[1] = j->is_carried || isnan(j->drift) ? NAN : is_spoilt ? INFINITY : j->drift;
    entry->portrait = j->portrait;
    add_suspects(document, entry, model, j);
    entry_add_row(document, entry, j->value);

    Text details = {0};
    if (entry->tone == TONE_FINDING) {
        put_finding(&details, report, j);
        entry_set_cause(document, entry, &j->cause);
    } else if (j->reason) {
        text_add(&details, entry->group = printable(arena, j->reason));
    } else if (j->origin) {
        text_format(&details, "it follows from the finding at %%%s", j->origin->label);
    }
    entry->details = printable_lines(arena, &details);
    return entry;
}

static void add_next(Document *document, Entry *entry, const Judgement *j, const ReportStyle *style)
{
    Text next = {0};
    if (entry->tone == TONE_FINDING && put_extract_command(&next, j, style))
        entry->next = printable_lines(&document->arena, &next);
}

static void add_gap(Document *document, size_t step, const char *name, const char *why)
{
    Entry *entry = document_add(document, TONE_GAP, "unmatched", name);
    entry->step = step;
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

static void put_notes(Text *out, const CheckReports *reports)
{
    const CheckReport *sparsest = reports->items;
    EACH (report, *reports)
        sparsest = report->nodes_uncovered > sparsest->nodes_uncovered ? report : sparsest;
    if (sparsest->nodes_uncovered) {
        text_add(out, "the capture says nothing of ");
        put_count(out, (int64_t)sparsest->nodes_uncovered, "node");
        text_add(out, " on the way to the outputs");
        put_uncovered_modules(out, sparsest);
        text_add(out, "\n");
    }
    EACH (report, *reports)
        if (put_asked_for_nan(out, report))
            break;
    put_matching(out, reports->items);
    put_carried_count(out, reports);
    put_ruled_count(out, reports);
    put_device(out, reports->items);
}

void document_of_check(Document *document, const CheckReports *reports, const ReportStyle *style)
{
    EACH (report, *reports)
        PUSH(&document->arena, document->steps, report->step);
    document->measures[0] =
        (Measure){"score", "the worst error, in standard deviations of rounding", SCORE_LIMIT};
    document->measures[1] = (Measure){"drift", "the relative L2 error that has built up"};
    document->unmarked = "not judged";
    listing_fill(&document->listing, style->model);
    for (size_t step = 0; step < reports->count; step++) {
        const CheckReport *report = &reports->items[step];
        document_add_omissions(document, &report->omissions, step);
        if (report->mismatch) {
            add_gap(document, step, "the capture", report->mismatch);
            continue;
        }
        EACH (j, report->values)
            add_next(document, add_judgement(document, style->model, report, step, j), j, style);
        EACH (key, report->unmatched)
            add_gap(document, step, *key, "the model has no value for this key");
    }
    Text text = {0};
    put_headline(&text, document);
    document->headline = printable_lines(&document->arena, &text);
    put_notes(&text, reports);
    document->notes = printable_lines(&document->arena, &text);
}
