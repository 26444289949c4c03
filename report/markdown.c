// A document for a pull request. All that a model spells stays inside code. The blocks are indented
// ones, which no text can close.
#include "report/document.h"
#include "report/phrases.h"
#include "report/tokens.h"

enum { MOST_GROUPS = 10, MOST_NAMES = 8 };

typedef struct Writer {
    const Document *document;
    Groups groups;
} Writer;

static void put_name(Text *out, const Document *document, const Entry *entry)
{
    put_markdown_code(out, entry->name);
    put_step_of(out, document, entry);
}

static void put_group(Text *out, const Document *document, const Group *group)
{
    const Entry *first = group->items[0];
    text_format(out, "\n**%s** ", first->verdict);
    put_name(out, document, first);
    text_add(out, "\n\n");
    put_entry_in_full(out, document, first, "    ");
    for (size_t i = 1; i < MIN(group->count, MOST_NAMES + 1); i++) {
        text_add(out, i == 1 ? "\nLikewise " : ", ");
        put_name(out, document, group->items[i]);
        if (group->items[i]->site) {
            text_add(out, " at ");
            put_markdown_code(out, group->items[i]->site->label);
        }
    }
    put_unnamed(out, group->count, MOST_NAMES + 1);
    text_add(out, group->count > 1 ? ".\n" : "");
}

static void put_counts(Text *out, const Document *document)
{
    Arena arena = {0};
    Tallies tallies = document_tallies(&arena, document);
    EACH (tally, tallies) {
        text_add(out, tally == tallies.items ? "\n" : ", ");
        text_add_count(out, (int64_t)tally->count);
        text_format(out, " %s", tally->verdict);
    }
    text_add(out, tallies.count ? "\n" : "");
    arena_free(&arena);
}

static void put_status(Text *out, const Document *document)
{
    text_format(out, "**%s:** ", document_status(document));
    put_markdown_code(out, document->headline);
    text_add_char(out, '\n');
    put_counts(out, document);
}

static void put_with_groups(void *context, Text *out, size_t shown)
{
    const Writer *w = context;
    put_status(out, w->document);
    size_t left_out = 0;
    for (size_t i = 0; i < w->groups.count; i++)
        if (i < shown)
            put_group(out, w->document, w->groups.items[i]);
        else
            left_out += w->groups.items[i]->count;
    if (left_out)
        text_format(out, "\nAnd %zu more, which `--format html` shows.\n", left_out);
    if (w->document->notes) {
        text_add(out, "\n");
        put_lines_after(out, "    ", w->document->notes);
    }
}

void report_markdown(Text *out, const Document *document, TextStyle style)
{
    Arena arena = {0};
    Writer w = {document, document_groups(&arena, document)};
    if (style.summary_only)
        put_status(out, document);
    else if (style.max_tokens)
        fit_to_tokens(out, style.max_tokens, w.groups.count, put_with_groups, &w);
    else
        put_with_groups(&w, out, MOST_GROUPS);
    arena_free(&arena);
}
