// The scanner reads straight from the text, with no list of tokens, and the parser says what kind
// it expects next. So a number is read as the dtype that it is for, and an integer that does not
// fit is an error. The line is counted only when an error needs it.
#include "ir/text/scanner.h"

#include "ir/labels.h"

#include <errno.h>
#include <stdlib.h>

enum { MAX_NUMBER = 400, MAX_QUOTED_CONTEXT = 24 };

char scan_peek(Scanner *s)
{
    if (s->error->failed)
        return '\0';
    for (;; s->at += strcspn(s->at, "\r\n")) {
        s->at += strspn(s->at, " \t\r\n");
        if (!starts_with(s->at, "//"))
            return *s->at;
    }
}

void scan_expected(Scanner *s, const char *what)
{
    if (scan_peek(s))
        error_set(s->error, "expected %s, and found '%.*s'", what,
                  (int)MIN(strcspn(s->at, " \t\r\n"), MAX_QUOTED_CONTEXT), s->at);
    else
        error_set(s->error, "expected %s, but the text ends; it may be cut short", what);
}

bool scan_accept(Scanner *s, char punctuation)
{
    bool found = scan_peek(s) == punctuation;
    s->at += found;
    return found;
}

void scan_expect(Scanner *s, char punctuation)
{
    if (!scan_accept(s, punctuation))
        scan_expected(s, (char[]){'\'', punctuation, '\'', '\0'});
}

static size_t word_length(Scanner *s)
{
    size_t length = 0;
    if (scan_peek(s))
        while (is_label_char(s->at[length]))
            length++;
    return length;
}

bool scan_keyword(Scanner *s, const char *word)
{
    bool found = word_length(s) == strlen(word) && starts_with(s->at, word);
    s->at += found ? strlen(word) : 0;
    return found;
}

Arg scan_string(Scanner *s)
{
    Text text = {0};
    scan_expect(s, '"');
    while (!s->error->failed && *s->at != '"') {
        const char *at = s->at;
        if (!at[0] || at[0] == '\n') {
            error_set(s->error, "a string has no closing quote");
        } else if (at[0] != '\\') {
            text_add_char(&text, *s->at++);
        } else if (at[1] == '"' || at[1] == '\\') {
            text_add_char(&text, at[1]);
            s->at += 2;
        } else if (at[1] == 'x' && hex_byte(at + 2) >= 0) {
            text_add_char(&text, (char)hex_byte(at + 2));
            s->at += 4;
        } else {
            error_set(s->error, "a backslash must start \\\\, \\\" or \\xNN");
        }
    }
    s->at += !s->error->failed;
    size_t length = text.length;
    return arg_string(text_finish(&text, &s->model->arena), length);
}

const char *scan_name(Scanner *s)
{
    if (scan_peek(s) == '"') {
        Arg quoted = scan_string(s);
        if (strlen(quoted.string.chars) != quoted.string.length)
            error_set(s->error, "a name holds a NUL character");
        return quoted.string.chars;
    }
    size_t length = word_length(s);
    if (!length)
        scan_expected(s, "a name");
    s->at += length;
    return arena_substring(&s->model->arena, s->at - length, length);
}

bool scan_name_precedes(Scanner *s, char punctuation)
{
    size_t length = word_length(s);
    if (!length && scan_peek(s) != '"')
        return false;
    Scanner ahead = *s;
    ahead.error = &(Error){0};
    if (length)
        ahead.at += length;
    else
        scan_string(&ahead);
    return scan_peek(&ahead) == punctuation;
}

// Copies out the characters that could be a number, without consuming them.
static size_t peek_number(Scanner *s, char number[MAX_NUMBER])
{
    size_t length = 0;
    if (scan_peek(s))
        while (length < MAX_NUMBER - 1 &&
               (is_label_char(s->at[length]) || s->at[length] == '-' || s->at[length] == '+'))
            length++;
    memcpy(number, s->at, length);
    number[length] = '\0';
    return length;
}

Cell scan_element(Scanner *s, DType dtype)
{
    char number[MAX_NUMBER], *end = number;
    size_t length = peek_number(s, number);
    Cell cell = {0};
    bool valid = false;
    if (dtype == DTYPE_BOOL) {
        cell.i = same(number, "true");
        valid = cell.i || same(number, "false");
    } else if (dtype_is_float(dtype)) {
        cell.f = round_to_float(strtod(number, &end), dtype);
        valid = length && !*end;
    } else if (dtype == DTYPE_U64) {
        errno = 0;
        cell.u = strtoull(number, &end, 10);
        valid = is_digit(number[0]) && !*end && !errno;
    } else {
        valid = parse_int(number, &cell.i) && wrap_to_int(cell.i, dtype) == cell.i;
    }
    if (valid)
        s->at += length;
    else
        scan_expected(s,
                      arena_format(&s->model->arena, "a number that %s holds", dtype_name(dtype)));
    return cell;
}

int64_t scan_int(Scanner *s)
{
    return scan_element(s, DTYPE_I64).i;
}

Arg scan_number(Scanner *s)
{
    char number[MAX_NUMBER];
    size_t length = peek_number(s, number);
    if (strspn(number, "-0123456789") == length)
        return (Arg){.kind = ARG_INT, .integer = scan_int(s)};
    DType dtype = DIALECTS[s->model->dialect].float_dtype;
    return (Arg){.kind = ARG_FLOAT, .real = scan_element(s, dtype).f};
}

static Dim scan_dim(Scanner *s)
{
    size_t length = 0;
    int depth = 0;
    for (char c = scan_peek(s); c && c != ']' && c != '\n' && (c != ',' || depth);
         c = s->at[++length])
        depth += (c == '(') - (c == ')');
    Text formula = {0};
    text_add_bytes(&formula, s->at, length);
    Dim dim = DIM_UNKNOWN;
    if (dim_parse(&s->model->symbols, formula.chars, &dim))
        s->at += length;
    else
        scan_expected(s, "a size");
    text_free(&formula);
    return dim;
}

static Shape scan_shape(Scanner *s)
{
    Shape shape = {0};
    if (scan_accept(s, '*'))
        shape.rank = RANK_UNKNOWN;
    else if (scan_peek(s) != ']')
        do
            shape_append(&shape, scan_dim(s), s->error);
        while (scan_accept(s, ','));
    scan_expect(s, ']');
    shape_validate(&shape, s->error);
    return shape;
}

Type scan_type(Scanner *s)
{
    Type type = TYPE_UNKNOWN;
    if (scan_peek(s) == '"') {
        type.container = scan_name(s);
        return type;
    }
    if (!scan_accept(s, '?')) {
        const char *name = scan_name(s);
        type.dtype = dtype_named(name);
        if (!type.dtype)
            error_set(s->error, "'%s' is not a dtype", name);
    }
    if (scan_accept(s, '['))
        type.shape = scan_shape(s);
    else if (type.dtype)
        scan_expected(s, "a shape");
    return type;
}

size_t scan_line_number(const Scanner *s)
{
    size_t line = 1;
    for (const char *c = s->start; c < s->at; c++)
        line += *c == '\n';
    return line;
}
