// The small pieces that reports are made of.
//
// Whatever the functions here format is made printable, so a name from a model can neither drive a
// terminal nor start a line. That leaves the control characters free for a report's own use: a tab
// ends a cell of a table, and a Mark says how a phrase is to look. The writer of each format turns
// those into its own.
#pragma once

#include "ir/base/json.h"
#include "ir/graph.h"

typedef enum Mark {
    PLAIN,
    // A terminal's colours, each of which holds until RESET. Markdown has none.
    RESET,
    BOLD,
    RED,
    GREEN,
    YELLOW,
    CYAN,
    ALARM,
    // Markdown's, each of which holds until it comes again. A terminal has neither.
    STRONG = '\r' + 1,
    CODE,
    // Stands for the count of what the writer has had to leave out.
    LEFT_OUT
} Mark;

PRINTF_LIKE(2, 3) void put(Text *out, const char *format, ...);
// The same, and then a newline.
PRINTF_LIKE(2, 3) void put_line(Text *out, const char *format, ...);
PRINTF_LIKE(3, 4) void put_marked(Text *out, Mark mark, const char *format, ...);
// With a terminal's codes in place of the colours, if `colored`, and without any other mark.
void put_unmarked(Text *out, const char *marked, size_t length, bool colored);
// As text_finish, but without any mark.
const char *finish_unmarked(Text *marked, Arena *arena);

// These give a phrase that lasts to the end of the caller's block, to go into a format.
enum { LONGEST_PHRASE = 80 };
// "1 node" or "1,024 nodes".
#define counted(count, noun) count_in((char[LONGEST_PHRASE]){0}, (int64_t)(count), noun)
// "1,024".
#define grouped(count) counted(count, NULL)
// With enough digits to tell it from `other`.
#define told_from(number, other) number_in((char[LONGEST_PHRASE]){0}, number, other)
const char *count_in(char *room, int64_t count, const char *noun);
const char *number_in(char *room, double number, double other);

// The condition of a loop that lists the first `most` of `count` things. It adds what goes before
// thing `i`, which is `start` or a comma, and after the last " and 3 more" if there are more.
bool list_goes_on(Text *out, const char *start, size_t i, size_t count, size_t most);
// "  in Linear  at model.py:12", as far as that is known. `node` may be NULL.
void put_source(Text *out, const Node *node);
// The element at `position`, counted row-major, as [0,3,117].
void put_index(Text *out, const Shape *shape, int64_t position);
// The bar of a histogram, which is `longest` for the `fullest` bin. It ends the line.
void put_bar(Text *out, int64_t count, int64_t fullest, int longest);

// Printable lines as the text of an XML or HTML element, or of an attribute in double quotes.
void put_markup_text(Text *out, const char *string);
// Each of `lines` after `indent`, and with a newline. NULL has none.
void put_lines_after(Text *out, const char *indent, const char *lines);
