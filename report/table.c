// A comparison's document on one screen: the answer, the foremost pair in full, and a row for each
// of the next.
#include "report/document.h"

enum { MOST_ROWS = 8, MOST_NAMES = 5 };

static void put_name(Text *out, const Document *document, const Entry *entry)
{
    text_add(out, entry->name);
    put_step_of(out, document, entry);
}

// The first `most` of them after `start`, on one line. Nothing if there are none.
static void put_names(Text *out, const Document *document, const char *start, Group entries,
                      size_t most)
{
    for (size_t i = 0; i < MIN(entries.count, most); i++) {
        text_add(out, i ? ", " : start);
        put_name(out, document, entries.items[i]);
    }
    if (entries.count > most) {
        text_add(out, " and ");
        text_add_count(out, (int64_t)(entries.count - most));
        text_add(out, " more");
    }
    text_add(out, entries.count ? "\n" : "");
}

static void put_in_full(Text *out, const Document *document, const Entry *entry, bool color)
{
    text_add_char(out, '\n');
    put_toned(out, color, PLAIN, entry->tone, entry->verdict);
    text_add(out, "  ");
    put_name(out, document, entry);
    text_format(out, "   %s\n", entry->subject);
    put_lines_after(out, "  ", entry->details);
    put_entry_cause(out, entry);
    put_lines_after(out, "  ", entry->advice);
    put_lines_after(out, "", entry->histogram);
}

// Those that passed get rows only if all the pairs fit.
static void put_rows(Text *out, const Document *document, Group pairs, bool color)
{
    size_t rows = 0, left_out = 0;
    EACH (it, pairs) {
        const Entry *entry = *it;
        if (entry == document->overview.foremost || !entry->figures)
            continue;
        if (rows == MOST_ROWS ||
            (entry->tone == TONE_OK && document->overview.size > MOST_ROWS + 1)) {
            left_out++;
            continue;
        }
        text_add(out, rows++ ? "" : document->overview.columns);
        put_toned(out, color, PLAIN, entry->tone, entry->verdict);
        text_format(out, "%*s %s  ", (int)(VERDICT_WIDTH - strlen(entry->verdict)), "",
                    entry->figures);
        put_name(out, document, entry);
        text_add_char(out, '\n');
    }
    if (left_out) {
        text_add(out, rows ? "and " : "\nand ");
        text_add_count(out, (int64_t)left_out);
        text_add(out, " more, which --all shows\n");
    }
}

// Those of the pairs that are not shown in full, each said once. A file's first failure is often
// only downstream of the fault.
static void put_other_causes(Text *out, Arena *arena, const Document *document, Group pairs)
{
    Group explained = {0};
    Groups groups = {0};
    EACH (entry, pairs)
        if (*entry != document->overview.foremost && (*entry)->cause)
            PUSH(arena, explained, *entry);
    group_entries(arena, explained, &groups);
    EACH (alike, groups) {
        put_names(out, document, "\nfailed  ", **alike, MOST_NAMES);
        put_entry_cause(out, (*alike)->items[0]);
    }
}

static void put_gaps(Text *out, Arena *arena, const Document *document, TextStyle style)
{
    size_t most = style.every_entry ? SIZE_MAX : MOST_NAMES;
    Group omitted = document_entries(arena, document, TOPIC_OMISSION, SIZE_MAX);
    text_add(out, omitted.count ? "\n" : "");
    size_t unsaid = put_omitted(out, omitted, style.color, most);
    if (unsaid)
        text_format(out, "and %zu more, which --all shows\n", unsaid);
    Group in_a = document_entries(arena, document, TOPIC_STRAY, SIZE_MAX),
          in_b = document_entries(arena, document, TOPIC_MISSING, SIZE_MAX);
    if (!in_a.count && !in_b.count)
        return;
    text_format(out, "\n%s", document->overview.stray_notes);
    put_names(out, document, "only in A: ", in_a, most);
    put_names(out, document, "only in B: ", in_b, most);
    text_add(out, document->overview.closing);
}

static void put_body(Text *out, const Document *document, TextStyle style)
{
    Arena arena = {0};
    const Overview *overview = &document->overview;
    Group pairs = document_entries(&arena, document, TOPIC_RESULT, SIZE_MAX);
    text_add(out, style.every_entry ? "" : overview->lead);
    EACH (entry, pairs)
        if (style.every_entry ? (*entry)->figures != NULL : *entry == overview->foremost)
            put_in_full(out, document, *entry, style.color);
    if (!style.every_entry) {
        put_rows(out, document, pairs, style.color);
        put_other_causes(out, &arena, document, pairs);
    }
    text_add(out, overview->notes);
    put_gaps(out, &arena, document, style);
    arena_free(&arena);
}

void put_table_summary(Text *out, const Document *document, bool color)
{
    const Overview *overview = &document->overview;
    text_add(out, overview->total);
    put_tallies(out, color, PLAIN, overview->tallies);
    int64_t unpaired = 0;
    EACH (entry, document->entries)
        unpaired += (*entry)->topic == TOPIC_STRAY || (*entry)->topic == TOPIC_MISSING;
    if (unpaired) {
        text_add(out, "; ");
        put_count(out, unpaired, "tensor");
        put_colored(out, color, YELLOW, " unpaired");
    }
    text_add(out, overview->gaps);
}

void report_table_text(Text *out, const Document *document, TextStyle style)
{
    put_table_summary(out, document, style.color);
    text_add_char(out, '\n');
    if (!style.summary_only)
        put_body(out, document, style);
}

// All that the files spell stays inside a code block, and never starts a line of it.
void report_table_markdown(Text *out, const Document *document, TextStyle style)
{
    text_format(out, "**%s**\n", document->headline);
    if (style.summary_only)
        return;
    style.color = false;
    text_add(out, "\n```text");
    put_body(out, document, style);
    text_add(out, "```\n");
}
