// A check's document for a terminal: its findings first, the summary last, and no more than fits a
// screen. It shows one step. Under a limit of tokens, it is written with more and more room until
// no more fits.
#include "report/document.h"
#include "report/omissions.h"
#include "report/tokens.h"

enum { MOST_FINDINGS = 4, MOST_REASONS = 4, MOST_NAMES = 3, FEWEST_FOR_A_PATTERN = 2 };

// How many of each a report shows.
typedef struct Room {
    size_t findings, reasons, names, span_nodes;
} Room;

typedef struct Writer {
    Text *out;
    const Document *document;
    TextStyle style;
    Room room, left_out;
    Groups findings, unchecked;
    Group sharing; // the findings that have the commonest precision, which `findings` leaves out
    Group omitted, strays;
    int64_t whole_tokens; // under a limit, those of the report with nothing left out
    bool suggested_extract;
} Writer;

void put_toned(Text *out, bool colored, Color neutral, Tone tone, const char *verdict)
{
    const Color colors[TONE_COUNT] = {ALARM, YELLOW, YELLOW, neutral, GREEN};
    put_colored(out, colored, colors[tone], verdict);
}

void put_tallies(Text *out, bool colored, Color neutral, Tallies tallies)
{
    EACH (tally, tallies) {
        text_add(out, tally == tallies.items ? ": " : ", ");
        text_add_count(out, (int64_t)tally->count);
        text_add_char(out, ' ');
        put_toned(out, colored, neutral, tally->tone, tally->verdict);
    }
}

void put_entry_cause(Text *out, const Entry *entry)
{
    if (entry->cause)
        text_format(out, "  cause: %s. %s\n", entry->cause_class, entry->cause);
}

size_t put_omitted(Text *out, Group entries, bool colored, size_t most)
{
    Arena scratch = {0};
    Omissions omissions = {0};
    EACH (entry, entries)
        PUSH(&scratch, omissions, ((Omission){(*entry)->name, (*entry)->details}));
    size_t unsaid = put_omissions(out, &omissions, colored, most);
    arena_free(&scratch);
    return unsaid;
}

static void put_extent(Text *out, const Entry *entry)
{
    if (entry->site)
        text_format(out, "  the cause fits one node before it, which the capture lacks:\n    %s\n",
                    entry->site->text);
    size_t count = entry->suspects.count;
    if (entry->extent)
        text_format(out, "  %s%s", entry->extent,
                    count > MOST_NAMES ? ": ...,"
                    : count            ? ":"
                                       : "\n");
    for (size_t i = count - MIN(count, MOST_NAMES); i < count; i++)
        text_format(out, " '%s'%s", entry->suspects.items[i], i + 1 < count ? "," : "\n");
}

// The last of them, which are nearest to the finding.
static void put_span_nodes(Writer *w, Lines span)
{
    size_t first = span.count - MIN(span.count, w->room.span_nodes);
    w->left_out.span_nodes += first;
    for (size_t i = first; i < span.count; i++)
        if (i == first || !same(span.items[i], span.items[i - 1]))
            put_lines_after(w->out, "    ", span.items[i]);
}

// The earliest of the findings with one cause speaks for the others.
static void put_finding(Writer *w, const Group *alike)
{
    const Entry *entry = alike->items[0];
    put_toned(w->out, w->style.color, YELLOW, entry->tone, entry->verdict);
    text_format(w->out, "  %s\n", entry->heading);
    if (entry->is_carried)
        return;
    put_lines_after(w->out, "  ", entry->details);
    put_extent(w->out, entry);
    put_lines_after(w->out, "  ", entry->advice);
    if (w->style.max_tokens && entry->span.count > 1)
        put_span_nodes(w, entry->span);
    put_entry_cause(w->out, entry);
    for (size_t i = 1; i < MIN(alike->count, MOST_NAMES + 1); i++)
        text_format(w->out, "%s%%%s", i > 1 ? ", " : "  the same cause: ", alike->items[i]->label);
    put_unnamed(w->out, alike->count, MOST_NAMES + 1);
    text_add(w->out, alike->count > 1 ? "\n" : "");
    if (entry->precision && !w->sharing.count)
        text_format(w->out, "  If that is meant, pass --precision %s.\n",
                    precision_name(entry->precision));
    put_lines_after(w->out, "  ", w->suggested_extract ? NULL : entry->next);
    w->suggested_extract |= entry->next != NULL;
}

// A screenful is in execution order. Under a limit, the most urgent go first.
static void put_findings(Writer *w)
{
    size_t seen = 0;
    for (int wanted = MOST_URGENT; wanted >= 0; wanted--)
        EACH (alike, w->findings)
            if ((w->style.max_tokens ? (*alike)->items[0]->urgency : 0) == wanted &&
                seen++ < w->room.findings)
                put_finding(w, *alike);
    w->left_out.findings = seen - MIN(seen, w->room.findings);
    if (w->left_out.findings && !w->style.max_tokens)
        text_format(w->out, "and %zu more finding%s, which --format json lists\n",
                    w->left_out.findings, plural((int64_t)w->left_out.findings));
    if (!w->sharing.count)
        return;
    const Entry *first = w->sharing.items[0];
    const char *precision = precision_name(first->precision);
    put_colored(w->out, w->style.color, ALARM, verdict_name(VERDICT_IMPRECISE));
    text_format(
        w->out,
        "  %zu values behave like %s, from %%%s on. If that is meant, pass --precision %s.\n",
        w->sharing.count, precision, first->label, precision);
    put_lines_after(w->out, "  ", w->suggested_extract ? NULL : first->next);
}

static void put_gaps(Writer *w)
{
    size_t reasons = MIN(w->unchecked.count, w->room.reasons);
    for (size_t i = 0; i < reasons; i++) {
        const Group *alike = w->unchecked.items[i];
        put_colored(w->out, w->style.color, YELLOW, verdict_name(VERDICT_UNCHECKED));
        text_format(w->out, "  %%%s", alike->items[0]->label);
        put_unnamed(w->out, alike->count, 1);
        text_format(w->out, ": %s\n", alike->items[0]->details);
    }
    w->left_out.reasons = w->unchecked.count - reasons +
                          put_omitted(w->out, w->omitted, w->style.color, w->room.reasons);
    if (w->left_out.reasons && !w->style.max_tokens)
        text_add(w->out, "and more for other reasons, which --format json lists\n");

    size_t count = w->strays.count, names = MIN(count, w->room.names);
    w->left_out.names = count - names;
    if (names) {
        text_add(w->out, "unmatched  the model has no value for ");
        put_count(w->out, (int64_t)count, "key");
    }
    for (size_t i = 0; i < names; i++)
        text_format(w->out, "%s '%s'%s", i ? "," : ":", w->strays.items[i]->name,
                    i + 1 == count   ? "\n"
                    : i + 1 == names ? ", ...\n"
                                     : "");
}

static void put_left_out(Writer *w)
{
    const Room *left = &w->left_out;
    const size_t counts[] = {left->findings, left->reasons, left->names, left->span_nodes};
    static const char *const NOUNS[] = {"finding", "unchecked group", "unmatched key", "span line"};
    bool any = false;
    for (size_t i = 0; i < COUNT_OF(counts); i++)
        if (counts[i]) {
            text_add(w->out, any ? ", " : "left out: ");
            put_count(w->out, (int64_t)counts[i], NOUNS[i]);
            any = true;
        }
    if (any)
        text_format(w->out, ". All: %s --max-tokens %lld\n", w->document->command,
                    (long long)w->whole_tokens);
}

static void put_report(Writer *w)
{
    const Overview *overview = &w->document->overview;
    if (!w->style.summary_only) {
        put_findings(w);
        put_gaps(w);
        text_add(w->out, overview->notes);
        if (w->style.max_tokens)
            put_left_out(w);
        text_add(w->out, overview->closing);
    }
    text_add(w->out, overview->total);
    put_tallies(w->out, w->style.color, YELLOW, overview->tallies);
    text_format(w->out, "%s%s\n", overview->remarks, w->style.summary_only ? overview->gaps : "");
}

// A span's lines come only once a screenful of findings has room.
static void put_report_at_level(void *context, Text *out, size_t level)
{
    Writer w = *(const Writer *)context;
    w.out = out;
    w.room = (Room){level, level, level, 2 * (level - MIN(level, MOST_FINDINGS))};
    put_report(&w);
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

static void sort_entries(Writer *w, Arena *arena)
{
    size_t step = w->document->overview.step;
    Group results = document_entries(arena, w->document, TOPIC_RESULT, step);
    Group findings = {0}, unchecked = {0};
    Precision common = common_precision(results);
    EACH (entry, results)
        if (common && (*entry)->precision == common)
            PUSH(arena, w->sharing, *entry);
        else if ((*entry)->tone == TONE_FINDING)
            PUSH(arena, findings, *entry);
        else if ((*entry)->group)
            PUSH(arena, unchecked, *entry);
    // An input's heading is all that is said of it, so none can speak for another.
    EACH (entry, findings)
        if ((*entry)->is_carried) {
            Entry *alone = arena_copy(arena, *entry, sizeof **entry);
            alone->group = NULL;
            *entry = alone;
        }
    group_entries(arena, findings, &w->findings);
    group_entries(arena, unchecked, &w->unchecked);
    w->omitted = document_entries(arena, w->document, TOPIC_OMISSION, step);
    w->strays = document_entries(arena, w->document, TOPIC_STRAY, step);
}

static void put_step(Text *out, const Document *document, TextStyle style)
{
    Arena arena = {0};
    Text text = {0};
    Writer w = {out, document, style, {MOST_FINDINGS, MOST_REASONS, MOST_NAMES}};
    sort_entries(&w, &arena);
    if (style.max_tokens) {
        size_t most = MOST_FINDINGS + document->overview.size;
        put_report_at_level(&w, &text, most);
        // With some to spare, since colour and the device's name count too.
        w.whole_tokens = 2 * estimate_tokens(text.chars, text.length);
        text_free(&text);
        fit_to_tokens(&text, style.max_tokens, most, put_report_at_level, &w);
        text_add(out, text_finish(&text, &arena));
    } else {
        put_report(&w);
    }
    arena_free(&arena);
}

void report_findings_text(Text *out, const Document *document, TextStyle style)
{
    const Overview *overview = &document->overview;
    bool is_series = overview->series_summary;
    Text ending = {0};
    text_add(&ending, is_series && !style.summary_only ? overview->series_notes : "");
    text_add(&ending, is_series ? overview->series_summary : "");
    if (overview->total && !(is_series && style.summary_only)) {
        if (is_series)
            text_format(out, "step %lld\n", (long long)document->steps.items[overview->step]);
        int64_t spent =
            estimate_tokens(ending.chars, ending.length) + estimate_tokens(out->chars, out->length);
        style.max_tokens = style.max_tokens ? MAX(style.max_tokens - spent, 1) : 0;
        put_step(out, document, style);
    }
    text_add(out, ending.chars);
    text_free(&ending);
}
