// A document's blocks, and which of them there is room for.
//
// Each block has the level from which it shows, so a report is shortened by lowering one number.
// Under a limit of tokens the writer tries levels until it has the highest that fits. What level 0
// shows is never left out.
#include "report/document.h"
#include "report/tokens.h"

#include <assert.h>

Text *document_add_block(Document *document, Block block)
{
    assert(block.noun < MOST_NOUNS && (!block.count || block.level));
    Block *kept = arena_copy(&document->arena, &block, sizeof block);
    PUSH(&document->arena, document->blocks, kept);
    text_add(&kept->text, "");
    return &kept->text;
}

void document_add_headline(Document *document, Text *line)
{
    text_format(document_add_block(document, (Block){BLOCK_PROSE}), "%c%s%c\n", STRONG, line->chars,
                STRONG);
    document->headline = finish_unmarked(line, &document->arena);
}

int64_t document_tokens(const Document *document)
{
    int64_t tokens = 0;
    EACH (block, document->blocks)
        tokens += estimate_tokens((*block)->text.chars, (*block)->text.length);
    return tokens;
}

bool block_shows(const Block *block, size_t level)
{
    return block->level <= level && (!block->until || level < block->until);
}

// "3 findings, 2 span lines". Returns whether anything is left out.
static bool put_left_out(Text *out, const Document *document, size_t level)
{
    size_t counts[MOST_NOUNS] = {0}, start = out->length;
    bool any = false;
    EACH (block, document->blocks)
        if ((*block)->level > level) {
            counts[(*block)->noun] += (*block)->count;
            any = true;
        }
    for (size_t i = 0; i < MOST_NOUNS; i++)
        if (counts[i])
            put(out, "%s%s", out->length > start ? ", " : "",
                counted(counts[i], document->nouns[i]));
    text_add(out, out->length > start ? "" : "the lines marked");
    return any;
}

void put_block(Text *out, const Document *document, const Block *block, size_t level)
{
    if (!block_shows(block, level))
        return;
    const char *text = block->text.chars, *mark = strchr(text, LEFT_OUT);
    Text count = {0};
    if (!mark)
        text_add(out, text);
    else if (put_left_out(&count, document, level))
        text_format(out, "%.*s%s%s", (int)(mark - text), text, count.chars, mark + 1);
    text_free(&count);
}

void put_what_fits(Text *out, Document *document, WriteLevel *write)
{
    size_t highest = 0;
    EACH (block, document->blocks)
        highest = MAX(highest, (*block)->level);
    if (!document->options.max_tokens && document->screenful)
        highest = document->screenful;
    fit_to_tokens(out, document->options.max_tokens, highest, write, document);
}
