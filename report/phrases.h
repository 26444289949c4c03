// The small pieces that text reports are made of.
#pragma once

#include "ir/base/json.h"
#include "ir/graph.h"

// Each is the code that a terminal knows it by.
typedef enum Color { PLAIN, BOLD = 1, RED = 31, GREEN = 32, YELLOW = 33, CYAN = 36, ALARM } Color;

// With `colored` false, or PLAIN, both add nothing.
void put_color_start(Text *out, bool colored, Color color);
void put_color_end(Text *out, bool colored, Color color);
void put_colored(Text *out, bool colored, Color color, const char *string);

// "1 node", "1,024 nodes".
void put_count(Text *out, int64_t count, const char *noun);
// " and 3 more", if `count` is above `named`.
void put_unnamed(Text *out, size_t count, size_t named);
// `before`, and then a model's name between single quotes.
void put_quoted(Text *out, const char *before, const char *name);
// "  in Linear  at model.py:12", as far as that is known. `node` may be NULL.
void put_source(Text *out, const Node *node);
// The element at `position`, counted row-major, as [0,3,117].
void put_index(Text *out, const Shape *shape, int64_t position);
// With enough digits to tell it from `other`.
void put_number(Text *out, double number, double other);

// A name as Markdown code, and the same inside a table.
void put_markdown_code(Text *out, const char *string);
void put_markdown_cell(Text *out, const char *string);
// Printable lines as the text of an XML or HTML element, or of an attribute in double quotes.
void put_markup_text(Text *out, const char *string);
// Each of `lines` after `indent`, and with a newline. NULL has none.
void put_lines_after(Text *out, const char *indent, const char *lines);

// As IR text has it, which is exact where cJSON's own numbers are not.
void add_element(cJSON *parent, const char *key, Cell cell, DType dtype);
