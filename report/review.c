// Blocks that give a document's entries in full, for a pull request: the status, and then the
// gravest entries, each of which speaks for the others of its group.
#include "report/document.h"

// A reviewer reads no further, and a page has them all.
enum { MOST_GROUPS = 10, MOST_NAMES = 8 };

static void add_group(Document *document, const Group *group, size_t level)
{
    const Entry *first = group->items[0], *const *others = group->items + 1;
    Text *out = document_add_block(document, (Block){BLOCK_PROSE, level, .count = group->count});
    put_marked(out, STRONG, "%s", first->verdict);
    text_add(out, " ");
    put_entry_name(out, document, first);
    text_add(out, "\n");
    put_entry_in_full(document_add_block(document, (Block){BLOCK_INDENTED, level}), document,
                      first);
    out = document_add_block(document, (Block){BLOCK_PROSE, level});
    for (size_t i = 0; list_goes_on(out, "Likewise ", i, group->count - 1, MOST_NAMES); i++) {
        put_entry_name(out, document, others[i]);
        if (others[i]->site) {
            text_add(out, " at ");
            put_marked(out, CODE, "%s", others[i]->site->label);
        }
    }
    text_add(out, group->count > 1 ? ".\n" : "");
}

void document_add_review(Document *document)
{
    Arena *arena = &document->arena;
    Text *out = document_add_block(document, (Block){BLOCK_PROSE});
    put_marked(out, STRONG, "%s:", document_status(document));
    text_add(out, " ");
    put_marked(out, CODE, "%s", document->headline);
    Tallies tallies = document_tallies(arena, document);
    EACH (tally, tallies)
        put_tally(out, tally == tallies.items ? "\n" : ", ", *tally, PLAIN);
    text_add(out, "\n");
    if (document->options.quiet)
        return;
    Groups groups = {0};
    for (Tone tone = 0; tone <= TONE_GAP; tone++) {
        Group entries = {0};
        EACH (entry, document->entries)
            if ((*entry)->tone == tone)
                PUSH(arena, entries, *entry);
        group_entries(arena, entries, &groups);
    }
    document->screenful = MOST_GROUPS;
    for (size_t i = 0; i < groups.count; i++)
        add_group(document, groups.items[i], i + 1);
    text_format(document_add_block(document, (Block){BLOCK_PROSE}),
                "And %c more, which `--format html` shows.\n", LEFT_OUT);
    put_lines_after(document_add_block(document, (Block){BLOCK_INDENTED}), "", document->notes);
}
