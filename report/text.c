// A document's blocks for a terminal: one after the other, with the cells of the table in columns.
#include "report/document.h"

#include <assert.h>

// One long name would otherwise push every row's figures off the screen.
enum { WIDEST_COLUMN = 60 };

static int width_of(const char *cell, size_t length)
{
    int width = 0;
    for (size_t i = 0; i < length; i++)
        width += (uint8_t)cell[i] >= ' ';
    return width;
}

// The last cell of a row has nothing to push aside, and does not count.
static Columns columns_to_fit(Columns columns, const char *lines)
{
    Column *column = columns.of;
    for (const char *cell = lines, *end; (end = strpbrk(cell, "\t\n")); cell = end + 1) {
        if (*end == '\t' && column->is_left)
            column->width =
                MAX(column->width, MIN(width_of(cell, (size_t)(end - cell)), WIDEST_COLUMN));
        column = *end == '\t' ? column + 1 : columns.of;
        assert(column < columns.of + MOST_COLUMNS);
    }
    return columns;
}

// A cell that is too wide takes room from those after it.
static void put_row(Text *out, const Column *column, const char *cell, bool colored)
{
    for (int edge = 0, reached = 0;; column++, cell++) {
        size_t length = strcspn(cell, "\t\n");
        int width = width_of(cell, length);
        edge += column->gap + column->width;
        int padding = MAX(column->gap, edge - (column->is_left ? column->width : width) - reached);
        if (width) {
            memset(text_extend(out, (size_t)padding), ' ', (size_t)padding);
            put_unmarked(out, cell, length, colored);
            reached += padding + width;
        }
        cell += length;
        if (*cell != '\t')
            return;
    }
}

void put_aligned(Text *out, Columns columns, const char *lines, bool colored)
{
    assert(!lines[0] || ends_with(lines, "\n"));
    columns = columns_to_fit(columns, lines);
    for (const char *line = lines, *end; (end = strchr(line, '\n')); line = end + 1) {
        if (memchr(line, '\t', (size_t)(end - line)))
            put_row(out, columns.of, line, colored);
        else
            put_unmarked(out, line, (size_t)(end - line), colored);
        text_add_char(out, '\n');
    }
}

static void put_level(void *context, Text *out, size_t level)
{
    const Document *document = context;
    Text lines = {0};
    text_add(&lines, "");
    EACH (block, document->blocks)
        put_block(&lines, document, *block, level);
    put_aligned(out, document->columns, lines.chars, document->options.color);
    text_free(&lines);
}

void report_text(Text *out, Document *document)
{
    put_what_fits(out, document, put_level);
}
