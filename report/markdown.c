// A document's blocks for a pull request. Each line of prose is a paragraph, or a row of the table,
// and neighbouring blocks of any other kind are one block of code. A document with no blocks is
// given those of review.c.
//
// All that a model spells stays inside code. In prose it is marked as CODE. In a fenced block no
// line starts with it, so it cannot close the fence.
#include "report/document.h"

#include <assert.h>

void put_markdown_code(Text *out, const char *string, bool is_in_table)
{
    size_t longest = 0;
    for (const char *c = string; (c = strchr(c, '`')); c += strspn(c, "`"))
        longest = MAX(longest, strspn(c, "`"));
    memset(text_extend(out, longest + 1), '`', longest + 1);
    text_add(out, longest ? " " : "");
    for (const char *c = string; *c; c++) {
        text_add(out, is_in_table && *c == '|' ? "\\" : "");
        text_add_char(out, *c);
    }
    text_add(out, longest ? " " : "");
    memset(text_extend(out, longest + 1), '`', longest + 1);
}

// One line. In an item of a list, a cell of code comes after a colon and any other after a comma.
static void put_prose(Text *out, char *line, bool is_in_table)
{
    for (char *c = line; *c; c++)
        if (*c == CODE) {
            char *code = c + 1;
            c = strchr(code, CODE);
            assert(c);
            *c = '\0';
            put_markdown_code(out, code, is_in_table);
        } else if (*c == '\t') {
            text_add(out, is_in_table ? " | " : c[1] == CODE ? ": " : ", ");
            c += strspn(c + 1, " ");
        } else if (*c == STRONG) {
            text_add(out, "**");
        } else if ((uint8_t)*c >= ' ') {
            text_add_char(out, *c);
        }
}

// It ends at the first column with no gap, so the columns of a table in prose all have one.
static void put_rule(Text *out, const Columns *columns)
{
    for (size_t i = 0; i < MOST_COLUMNS && columns->of[i].gap; i++)
        text_add(out, columns->of[i].is_left ? "|---" : "|--:");
    text_add(out, "|\n");
}

static void put_paragraphs(Text *out, const Columns *columns, char *lines)
{
    bool follows_row = false;
    char *rest = NULL;
    for (char *line = strtok_r(lines, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
        bool is_row = strchr(line, '\t'), is_in_table = is_row && !columns->are_a_list;
        text_add(out, out->length && !(is_row && follows_row) ? "\n" : "");
        text_add(out, is_in_table ? "| " : is_row ? "- " : "");
        put_prose(out, line, is_in_table);
        text_add(out, is_in_table ? " |\n" : "\n");
        if (is_in_table && !follows_row)
            put_rule(out, columns);
        follows_row = is_row;
    }
}

// After a list, a fence is indented so as to belong to its last item.
static void put_code(Text *out, const Columns *columns, BlockKind kind, const char *lines)
{
    const char *indent = kind == BLOCK_DIFF && columns->are_a_list ? "  " : "";
    Text plain = {0};
    put_aligned(&plain, *columns, lines + strspn(lines, "\n"), false);
    text_add(out, out->length ? "\n" : "");
    if (kind == BLOCK_INDENTED)
        put_lines_after(out, "    ", plain.chars);
    else if (plain.length)
        text_format(out, "%s```%s\n%s%s```\n", indent, kind == BLOCK_DIFF ? "diff" : "text",
                    plain.chars, indent);
    text_free(&plain);
}

// Empties `lines`.
static void put_run(Text *out, const Document *document, BlockKind kind, Text *lines)
{
    if (lines->length && kind == BLOCK_PROSE)
        put_paragraphs(out, &document->columns, lines->chars);
    else if (lines->length)
        put_code(out, &document->columns, kind, lines->chars);
    text_free(lines);
}

static void put_level(void *context, Text *out, size_t level)
{
    const Document *document = context;
    BlockKind kind = BLOCK_PROSE;
    Text lines = {0};
    EACH (block, document->blocks) {
        if ((*block)->kind != kind && block_shows(*block, level)) {
            put_run(out, document, kind, &lines);
            kind = (*block)->kind;
        }
        put_block(&lines, document, *block, level);
    }
    put_run(out, document, kind, &lines);
}

void report_markdown(Text *out, Document *document)
{
    if (!document->blocks.count)
        document_add_review(document);
    put_what_fits(out, document, put_level);
}
