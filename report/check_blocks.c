// What a terminal shows of a check: the findings of one step, then its gaps, and the summary last.
//
// Level n has n findings, n reasons for a gap and nearly n stray keys. A screenful is in execution
// order. Under a limit of tokens the gravest findings go first, and once a screenful of them has
// room, each level adds two lines of their spans.
#include "report/check_report.h"
#include "report/omissions.h"

#include "ir/text/ir_text.h"

enum { SCREENFUL = 4, MOST_NAMES = 3, FEWEST_FOR_A_PATTERN = 2, MOST_URGENT = 2 };
enum { LEVEL_OF_LAYOUT = 2 };                   // it matters less than the first finding
enum { FINDINGS, REASONS, STRAYS, SPAN_LINES }; // a document's nouns

typedef struct Findings {
    Document *document;
    const Model *model;
    Groups groups;
    Group sharing; // those that have the commonest precision, which `groups` leaves out
    bool suggested_extract;
} Findings;

static void put_heading(Text *out, const Model *model, const Entry *entry)
{
    const Judgement *j = entry->source;
    const Node *node = j->value->producer;
    put_marked(out, ALARM, "%s", entry->verdict);
    text_add(out, "  ");
    if (node)
        ir_print_node_brief(out, model, node);
    else if (!j->is_carried)
        put(out, "weight %%%s", entry->label);
    text_format(out, j->is_carried ? "input '%s'  " : "\n  '%s'  ", entry->name);
    type_print(out, NULL, &j->captured);
    put_source(out, node);
    text_add(out, "\n");
}

// The last of the suspects are named, as they are nearest to the finding.
static void put_extent(Text *out, const Entry *entry)
{
    const Judgement *j = entry->source;
    if (entry->site)
        text_format(out, "  the cause fits one node before it, which the capture lacks:\n    %s\n",
                    entry->site->text);
    if (!entry->extent)
        return;
    size_t count = j->cause.at ? 0 : j->span.count - 1, place = 0;
    put(out, "  %s%s", entry->extent, count > MOST_NAMES ? ": ...," : count ? ":" : "");
    EACH (value, j->span)
        if (count && *value != j->value && ++place + MOST_NAMES > count)
            put(out, " '%s'%s", (*value)->name, place < count ? "," : "");
    text_add(out, "\n");
}

static void add_span(const Findings *f, const Values *span, size_t level)
{
    for (size_t i = 0; i < span->count; i++) {
        const Node *node = span->items[i]->producer;
        if (!node || (i + 1 < span->count && span->items[i + 1]->producer == node))
            continue;
        size_t own = SCREENFUL + (span->count - i + 1) / 2;
        Block line = {BLOCK_TEXT, MAX(level, own), .noun = SPAN_LINES, .count = 1};
        put_line(document_add_block(f->document, line), "    %s",
                 node_line(&f->document->arena, f->model, node));
    }
}

// The earliest of the findings with one cause speaks for the others.
static void add_finding(Findings *f, const Group *alike, size_t level)
{
    const Entry *entry = alike->items[0];
    const Judgement *j = entry->source;
    Text *out =
        document_add_block(f->document, (Block){BLOCK_TEXT, level, .noun = FINDINGS, .count = 1});
    put_heading(out, f->model, entry);
    if (j->is_carried) {
        put_line(out, "  %s", j->cause.text);
        return;
    }
    put_lines_after(out, "  ", entry->details);
    put_extent(out, entry);
    put_lines_after(out, "  ", entry->advice);
    if (f->document->options.max_tokens && j->span.count > 1)
        add_span(f, &j->span, level);
    out = document_add_block(f->document, (Block){BLOCK_TEXT, level});
    put_entry_cause(out, entry);
    const char *likewise = j->cause.is_pattern ? "  the same pattern: " : "  the same cause: ";
    for (size_t i = 0; list_goes_on(out, likewise, i, alike->count - 1, MOST_NAMES); i++)
        put(out, "%%%s", alike->items[i + 1]->label);
    text_add(out, alike->count > 1 ? "\n" : "");
    if (entry->precision && !f->sharing.count)
        put_line(out, "  If that is meant, pass --precision %s.", precision_name(entry->precision));
    put_lines_after(out, "  ", f->suggested_extract ? NULL : entry->next);
    f->suggested_extract |= entry->next != NULL;
}

static int urgency_of(const Judgement *j)
{
    return j->verdict == VERDICT_WRONG ? MOST_URGENT : j->verdict == VERDICT_OVERFLOW;
}

static void add_findings(Findings *f)
{
    bool is_limited = f->document->options.max_tokens;
    size_t level = 0, count = f->groups.count;
    for (int wanted = MOST_URGENT; wanted >= 0; wanted--)
        EACH (alike, f->groups)
            if (is_limited ? urgency_of((*alike)->items[0]->source) == wanted
                           : level < MIN(count, SCREENFUL))
                add_finding(f, *alike, ++level);
    Text *out = document_add_block(f->document, (Block){BLOCK_TEXT});
    if (level < count)
        put_line(out, "and %s, which --format json lists", counted(count - level, "more finding"));
    if (!f->sharing.count)
        return;
    const Entry *first = f->sharing.items[0];
    const char *precision = precision_name(first->precision);
    put_marked(out, ALARM, "%s", verdict_name(VERDICT_IMPRECISE));
    put_line(out,
             "  %zu values behave like %s, from %%%s on. If that is meant, pass --precision %s.",
             f->sharing.count, precision, first->label, precision);
    put_lines_after(out, "  ", f->suggested_extract ? NULL : first->next);
}

static Text *add_reason(Document *document, size_t place)
{
    return document_add_block(document,
                              (Block){BLOCK_TEXT, place + 1, .noun = REASONS, .count = 1});
}

static void add_gaps(Document *document, Groups unchecked, Groups omitted)
{
    for (size_t i = 0; i < unchecked.count; i++) {
        const Group *alike = unchecked.items[i];
        Text *out = add_reason(document, i);
        put_marked(out, YELLOW, "%s", verdict_name(VERDICT_UNCHECKED));
        for (size_t named = 0; list_goes_on(out, "  ", named, alike->count, 1); named++)
            put(out, "%%%s", alike->items[named]->label);
        put_line(out, ": %s", alike->items[0]->details);
    }
    for (size_t i = 0; i < omitted.count; i++)
        put_omission(add_reason(document, i), omitted.items[i]);
    if (!document->options.max_tokens && MAX(unchecked.count, omitted.count) > SCREENFUL)
        put_line(document_add_block(document, (Block){BLOCK_TEXT}),
                 "and more for other reasons, which --format json lists");
}

// They share a line, whose end says whether it has them all.
static void add_strays(Document *document, const CheckReport *report)
{
    size_t count = report->unmatched.count, first = SCREENFUL + 1 - MOST_NAMES;
    for (size_t i = 0; i < count; i++) {
        Text *out = document_add_block(document,
                                       (Block){BLOCK_TEXT, first + i, .noun = STRAYS, .count = 1});
        if (!i)
            put(out, "unmatched  the model has no value for %s", counted(count, "key"));
        put(out, "%s '%s'", i ? "," : ":", report->unmatched.items[i]);
    }
    if (!count)
        return;
    text_add(document_add_block(document, (Block){BLOCK_TEXT, first, first + count - 1}), ", ...");
    text_add(document_add_block(document, (Block){BLOCK_TEXT, first}), "\n");
}

// Many values with one cause are one fact about the engine, and are said once.
static Precision common_precision(Group entries)
{
    size_t counts[PRECISION_COUNT] = {0};
    Precision commonest = PRECISION_DECLARED;
    EACH (entry, entries)
        if ((*entry)->precision && ++counts[(*entry)->precision] > counts[commonest])
            commonest = (*entry)->precision;
    return counts[commonest] >= FEWEST_FOR_A_PATTERN ? commonest : PRECISION_DECLARED;
}

static void add_entries(Document *document, const Model *model, const StepEntries *step)
{
    Arena *arena = &document->arena;
    Findings f = {document, model};
    Group findings = {0}, unchecked = {0};
    Precision common = common_precision(step->judged);
    EACH (entry, step->judged)
        if (common && (*entry)->precision == common)
            PUSH(arena, f.sharing, *entry);
        else if ((*entry)->tone == TONE_FINDING)
            PUSH(arena, findings, *entry);
        else if ((*entry)->group)
            PUSH(arena, unchecked, *entry);
    Groups reasons = {0};
    group_entries(arena, findings, &f.groups);
    group_entries(arena, unchecked, &reasons);
    add_findings(&f);
    add_gaps(document, reasons, step->omitted);
}

// With `is_alone` nothing else tells of the gaps.
static void put_summary(Text *out, const CheckReport *report, bool is_alone)
{
    text_add(out, counted(report->values.count, "value"));
    put_verdict_counts(out, report, 1);
    double coarsest = 0;
    size_t ruled = 0;
    EACH (j, report->values) {
        if (j->verdict == VERDICT_OK && !j->ruling)
            coarsest = fmax(coarsest, j->resolution);
        ruled += j->ruling != NULL;
    }
    if (report->counts[VERDICT_OK] == report->values.count && coarsest > 0)
        put(out, " (coarsest resolution %.2g)", coarsest);
    if (ruled)
        put(out, "; %zu judged by your tolerance", ruled);
    if (is_alone && report->nodes_uncovered)
        put(out, "; %s uncovered", counted(report->nodes_uncovered, "node"));
    if (is_alone)
        put_omissions_briefly(out, &report->omissions);
    text_add(out, "\n");
}

static void add_step(Document *document, const Model *model, const StepEntries *step)
{
    const CheckReport *report = step->report;
    add_entries(document, model, step);
    add_strays(document, report);
    Text *out = document_add_block(document, (Block){BLOCK_TEXT});
    put_uncovered(out, "note  ", report);
    put_asked_for_nan(out, report);
    put_packing(out, report);
    put_matching(out, report);
    put_layout(document_add_block(document, (Block){BLOCK_TEXT, LEVEL_OF_LAYOUT}), report);
    out = document_add_block(document, (Block){BLOCK_TEXT});
    put_drift(out, report);
    Text *note = document_add_block(document, (Block){BLOCK_TEXT});
    out = document_add_block(document, (Block){BLOCK_TEXT});
    put_device(out, report);
    put_summary(out, report, false);
    // With as much again to spare, for colours and the lines on a series.
    if (document->options.max_tokens)
        text_format(note, "left out: %c. All: %s --max-tokens %lld\n", LEFT_OUT,
                    document->options.command, 2 * (long long)document_tokens(document) + 200);
}

void check_add_blocks(Document *document, const CheckReports *reports, const Model *model,
                      const StepEntries *shown)
{
    static const char *const NOUNS[MOST_NOUNS] = {"finding", "unchecked group", "unmatched key",
                                                  "span line"};
    memcpy(document->nouns, NOUNS, sizeof NOUNS);
    document->screenful = SCREENFUL;
    bool is_series = reports->count > 1, quiet = document->options.quiet;
    if (!quiet && !shown->report->mismatch) {
        if (is_series)
            put_line(document_add_block(document, (Block){BLOCK_TEXT}), "%s %lld", document->series,
                     (long long)shown->report->step);
        add_step(document, model, shown);
    }
    Text *out = document_add_block(document, (Block){BLOCK_TEXT});
    if (is_series && !quiet)
        put_carried_count(out, reports);
    if (is_series)
        put_series_summary(out, reports);
    else if (quiet && !shown->report->mismatch)
        put_summary(out, shown->report, true);
}
