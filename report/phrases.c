// The small pieces that reports are made of, each safe for any name that a model may hold.
#include "report/phrases.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>

static PRINTF_LIKE(2, 0) void put_formatted(Text *out, const char *format, va_list arguments)
{
    Text raw = {0};
    text_vformat(&raw, format, arguments);
    text_add_printable(out, raw.chars);
    text_free(&raw);
}

void put(Text *out, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    put_formatted(out, format, arguments);
    va_end(arguments);
}

void put_line(Text *out, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    put_formatted(out, format, arguments);
    va_end(arguments);
    text_add_char(out, '\n');
}

void put_marked(Text *out, Mark mark, const char *format, ...)
{
    if (mark)
        text_add_char(out, (char)mark);
    va_list arguments;
    va_start(arguments, format);
    put_formatted(out, format, arguments);
    va_end(arguments);
    if (mark)
        text_add_char(out, (char)(mark < STRONG ? RESET : mark));
}

void put_unmarked(Text *out, const char *marked, size_t length, bool colored)
{
    static const char *const CODES[] = {"", "0", "1", "31", "32", "33", "36", "1;31"};
    for (size_t i = 0; i < length; i++) {
        uint8_t c = (uint8_t)marked[i];
        if (c >= ' ' || c == '\n')
            text_add_char(out, (char)c);
        else if (colored && c < COUNT_OF(CODES))
            text_format(out, "\033[%sm", CODES[c]);
    }
}

const char *finish_unmarked(Text *marked, Arena *arena)
{
    Text plain = {0};
    put_unmarked(&plain, marked->chars, marked->length, false);
    text_free(marked);
    return text_finish(&plain, arena);
}

const char *count_in(char *room, int64_t count, const char *noun)
{
    Text text = {0};
    text_add_count(&text, count);
    if (noun)
        text_format(&text, " %s%s", noun, plural(count));
    snprintf(room, LONGEST_PHRASE, "%s", text.chars);
    text_free(&text);
    return room;
}

const char *number_in(char *room, double number, double other)
{
    double closeness = log10(fabs(number) / fabs(number - other));
    snprintf(room, LONGEST_PHRASE, "%.*g",
             isfinite(closeness) ? (int)fmin(17, fmax(4, closeness + 3)) : 6, number);
    return isnan(number) ? "NaN" : room;
}

bool list_goes_on(Text *out, const char *start, size_t i, size_t count, size_t most)
{
    if (i < MIN(count, most))
        text_add(out, i ? ", " : start);
    else if (count > most)
        put(out, " and %s more", grouped(count - most));
    return i < MIN(count, most);
}

void put_source(Text *out, const Node *node)
{
    if (node && node->scope && node->scope->class_name[0])
        put(out, "  in %s", node->scope->class_name);
    if (node && node->line)
        put(out, "  at %s", node->line);
}

void put_index(Text *out, const Shape *shape, int64_t position)
{
    Shape index = *shape;
    for (int axis = shape->rank - 1; axis >= 0; axis--) {
        index.dims[axis] = position % shape->dims[axis];
        position /= shape->dims[axis];
    }
    shape_print(out, NULL, &index);
}

void put_bar(Text *out, int64_t count, int64_t fullest, int longest)
{
    text_add(out, count ? " " : "");
    for (int64_t drawn = 0; drawn * fullest < count * longest; drawn++)
        text_add_char(out, '#');
    text_add_char(out, '\n');
}

void put_markup_text(Text *out, const char *string)
{
    for (const char *c = string; *c; c++)
        if (strchr("<>&\"", *c)) {
            text_format(out, "&#%d;", *c);
        } else if (starts_with(c, "\xEF\xBF\xBE") || starts_with(c, "\xEF\xBF\xBF")) {
            text_format(out, "\\xef\\xbf\\x%02x", (uint8_t)c[2]); // XML forbids these two
            c += 2;
        } else {
            text_add_char(out, *c);
        }
}

void put_lines_after(Text *out, const char *indent, const char *lines)
{
    while (lines && *lines) {
        size_t length = strcspn(lines, "\n");
        text_format(out, "%s%.*s\n", indent, (int)length, lines);
        lines += length + (lines[length] == '\n');
    }
}
