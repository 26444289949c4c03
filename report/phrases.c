// The small pieces that reports are made of, each safe for any name that a model may hold.
#include "report/phrases.h"

#include <math.h>

void put_color_start(Text *out, bool colored, Color color)
{
    if (colored && color == ALARM)
        text_format(out, "\033[%d;%dm", BOLD, RED);
    else if (colored && color != PLAIN)
        text_format(out, "\033[%dm", color);
}

void put_color_end(Text *out, bool colored, Color color)
{
    if (colored && color != PLAIN)
        text_add(out, "\033[0m");
}

void put_colored(Text *out, bool colored, Color color, const char *string)
{
    put_color_start(out, colored, color);
    text_add(out, string);
    put_color_end(out, colored, color);
}

void put_count(Text *out, int64_t count, const char *noun)
{
    text_add_count(out, count);
    text_format(out, " %s%s", noun, plural(count));
}

void put_unnamed(Text *out, size_t count, size_t named)
{
    if (count > named)
        text_format(out, " and %zu more", count - named);
}

void put_quoted(Text *out, const char *before, const char *name)
{
    text_format(out, "%s'", before);
    text_add_printable(out, name);
    text_add_char(out, '\'');
}

void put_source(Text *out, const Node *node)
{
    if (node && node->scope && node->scope->class_name[0]) {
        text_add(out, "  in ");
        text_add_printable(out, node->scope->class_name);
    }
    if (node && node->line) {
        text_add(out, "  at ");
        text_add_printable(out, node->line);
    }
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

void put_number(Text *out, double number, double other)
{
    double closeness = log10(fabs(number) / fabs(number - other));
    if (isnan(number))
        text_add(out, "NaN");
    else
        text_format(out, "%.*g", isfinite(closeness) ? (int)fmin(17, fmax(4, closeness + 3)) : 6,
                    number);
}

void put_markdown_code(Text *out, const char *string)
{
    size_t longest = 0;
    for (const char *c = string; (c = strchr(c, '`')); c += strspn(c, "`"))
        longest = MAX(longest, strspn(c, "`"));
    for (size_t i = 0; i <= longest; i++)
        text_add_char(out, '`');
    text_add(out, longest ? " " : "");
    text_add_printable(out, string);
    text_add(out, longest ? " " : "");
    for (size_t i = 0; i <= longest; i++)
        text_add_char(out, '`');
}

void put_markdown_cell(Text *out, const char *string)
{
    Text code = {0};
    put_markdown_code(&code, string);
    for (size_t i = 0; i < code.length; i++) {
        text_add(out, code.chars[i] == '|' ? "\\" : "");
        text_add_char(out, code.chars[i]);
    }
    text_free(&code);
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

void add_element(cJSON *parent, const char *key, Cell cell, DType dtype)
{
    if (dtype_is_float(dtype) && !isfinite(cell.f)) {
        json_add_double(parent, key, cell.f);
        return;
    }
    Text digits = {0};
    element_print(&digits, cell, dtype);
    json_add_literal(parent, key, digits.chars);
    text_free(&digits);
}
