// What a report of `check` says: an entry for each value and each gap, and the notes around them.
#include "report/check_report.h"
#include "report/omissions.h"

// A cause that fits one node clears the rest of the span.
static void add_extent(Document *document, Entry *entry, const Model *model, const Judgement *j)
{
    const Value *at = j->cause.at;
    if (at == j->value) {
        entry->extent =
            "the cause fits this node, and none of those before it that the capture lacks";
    } else if (at) {
        Site *site = site_of(&document->arena, model, at);
        entry_add_row(document, entry, at);
        site->row = entry->rows.count ? entry->rows.items[0] + 1 : 0;
        entry->site = site;
    } else if (j->span.count > 1) {
        entry->extent = arena_format(
            &document->arena, "the fault is here, or in %s%s before it that the capture lacks",
            j->span.count > 2 ? "one of " : "the ",
            j->span.count > 2 ? counted(j->span.count - 1, "value") : "value");
        EACH (value, j->span)
            if (*value != j->value)
                entry_add_row(document, entry, *value);
    }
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

static void put_idioms(Text *out, const Judgement *j)
{
    size_t count = j->cause.at || j->cause.idiom ? 0 : j->idioms.count;
    if (j->cause.idiom)
        put_line(out, "the fault is in the %s", j->cause.idiom);
    const char *start = j->span.count > 1 ? "its span runs through the " : "it is a part of the ";
    for (size_t i = 0; list_goes_on(out, start, i, count, count); i++)
        put(out, "%s", j->idioms.items[i]);
    text_add(out, count ? "\n" : "");
}

static void describe_finding(Document *document, Entry *entry, const ReportStyle *style,
                             const CheckReport *report, const Judgement *j)
{
    Arena *arena = &document->arena;
    entry->next = extract_command(arena, j, style);
    entry_set_cause(document, entry, &j->cause);
    if (j->is_carried) {
        // A terminal has a line for each such input, so none need speak for another.
        entry->group = document->options.format == FORMAT_TEXT ? NULL : entry->group;
        entry->details = j->cause.kind ? NULL : printable(arena, j->cause.text);
        return;
    }
    add_extent(document, entry, style->model, j);
    Text text = {0};
    put_evidence(&text, j);
    put_idioms(&text, j);
    put_wrong_tokens(&text, report, j);
    put_key(&text, report, j);
    entry->details = printable_lines(arena, &text);
    size_t count = j->next.count;
    for (size_t i = 0; list_goes_on(&text,
                                    j->cause.telling ? "to tell them apart, capture "
                                                     : "to narrow it down, capture next: ",
                                    i, count, count);
         i++)
        put(&text, "'%s'", j->next.items[i]->name);
    entry->advice = printable_lines(arena, &text);
}

static Entry *add_judgement(Document *document, const ReportStyle *style, const CheckReport *report,
                            size_t step, const Judgement *j)
{
    Arena *arena = &document->arena;
    Entry *entry = document_add(document, tone_of_verdict(j->verdict), verdict_name(j->verdict),
                                j->value->name);
    entry->step = step;
    entry->source = j;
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
    return entry;
}

static StepEntries add_step(Document *document, const ReportStyle *style, const CheckReport *report,
                            size_t step)
{
    StepEntries entries = {report,
                           .omitted = document_add_omissions(document, &report->omissions, step)};
    if (report->mismatch) {
        document_add_gap(document, "unmatched", "the capture", report->mismatch)->step = step;
        return entries;
    }
    EACH (j, report->values)
        PUSH(&document->arena, entries.judged, add_judgement(document, style, report, step, j));
    EACH (key, report->unmatched)
        document_add_gap(document, "unmatched", *key, "the model has no value for this key")->step =
            step;
    return entries;
}

static void put_headline(Text *out, const Document *document)
{
    const Entry *first = NULL;
    int64_t counts[TONE_COUNT] = {0};
    EACH (entry, document->entries)
        if (!counts[(*entry)->tone]++ && (*entry)->tone == TONE_FINDING)
            first = *entry;
    if (first) {
        put(out, "%s, %sat %%%s", counted(counts[TONE_FINDING], "finding"),
            counts[TONE_FINDING] > 1 ? "the first " : "", first->label);
        if (document->steps.count > 1)
            text_format(out, " in %s %lld", document->series,
                        (long long)document->steps.items[first->step]);
        if (first->site)
            text_format(out, ", caused at %%%s", first->site->label);
    } else if (counts[TONE_OK]) {
        put(out, "no finding in %s%s", counted(counts[TONE_OK], "value"),
            counts[TONE_GAP] ? ", but not everything was checked" : "");
    } else {
        text_add(out, "nothing was checked");
    }
}

static void put_notes(Text *out, const CheckReports *reports)
{
    const CheckReport *sparsest = reports->items;
    size_t ruled = 0;
    EACH (report, *reports) {
        sparsest = report->nodes_uncovered > sparsest->nodes_uncovered ? report : sparsest;
        EACH (j, report->values)
            ruled += j->ruling != NULL;
    }
    put_uncovered(out, "", sparsest);
    EACH (report, *reports)
        if (put_asked_for_nan(out, report))
            break;
    put_packing(out, reports->items);
    put_matching(out, reports->items);
    put_layout(out, reports->items);
    put_carried_count(out, reports);
    if (ruled)
        put_line(out, "%s judged by your tolerance", counted(ruled, "value"));
    put_device(out, reports->items);
}

void document_of_check(Document *document, const CheckReports *reports, const ReportStyle *style)
{
    EACH (report, *reports)
        PUSH(&document->arena, document->steps, report->step);
    document->series = series_noun(reports->items);
    document->measures[0] =
        (Measure){"score", "the worst error, in standard deviations of rounding", SCORE_LIMIT};
    document->measures[1] = (Measure){"drift", "the relative L2 error that has built up"};
    document->unmarked = "not judged";
    if (document->options.format != FORMAT_TEXT)
        listing_fill(&document->listing, style->model);
    StepEntries shown = {0};
    for (size_t step = 0; step < reports->count; step++) {
        StepEntries entries = add_step(document, style, &reports->items[step], step);
        shown = step == style->shown ? entries : shown;
    }
    Text text = {0};
    put_headline(&text, document);
    document->headline = printable_lines(&document->arena, &text);
    put_notes(&text, reports);
    document->notes = printable_lines(&document->arena, &text);
    if (document->options.format == FORMAT_TEXT)
        check_add_blocks(document, reports, style->model, &shown);
}
