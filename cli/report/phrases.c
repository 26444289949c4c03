#include "cli/report/phrases.h"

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
