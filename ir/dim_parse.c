// sum = product {("+" | "-") product}    product = factor {("*" | "//" | "/") factor}
// factor = "-" factor | atom ["**" factor]
// atom = "(" sum ")" | integer | "?" | 'name' | name ["(" arguments ")"]
#include "ir/dim.h"

#include <strings.h>

enum { MAX_DEPTH = 64, MAX_ARGUMENTS = 16, MAX_WORD = 512, MAX_POWER = 6 };

typedef struct Parser {
    Symbols *symbols;
    const char *at;
    int depth;
    bool failed;
} Parser;

static Dim parse_sum(Parser *p);

static bool accept(Parser *p, const char *token)
{
    p->at += strspn(p->at, " \t");
    if (p->failed || !starts_with(p->at, token))
        return false;
    p->at += strlen(token);
    return true;
}

static void expect(Parser *p, const char *token)
{
    p->failed = !accept(p, token);
}

static void read_word(Parser *p, char word[MAX_WORD])
{
    size_t length = 0;
    while (is_word_char(*p->at) && length < MAX_WORD - 1)
        word[length++] = *p->at++;
    word[length] = '\0';
    p->failed |= length == 0;
}

static Dim apply(Symbols *symbols, const char *function, const Dim *arguments, int count)
{
    bool is_sum = same(function, "Add");
    if (is_sum || same(function, "Mul") || same(function, "Integer") || same(function, "Symbol")) {
        Dim result = !is_sum;
        for (int i = 0; i < count; i++)
            result = (is_sum ? dim_add : dim_mul)(symbols, result, arguments[i]);
        return result;
    }
    if (count == 2 && (strcasecmp(function, "floordiv") == 0 || same(function, "CleanDiv")))
        return dim_div(symbols, arguments[0], arguments[1]);
    if (count == 2 && starts_with(function, "Pow") && arguments[1] >= 0 &&
        arguments[1] <= MAX_POWER) {
        Dim result = 1;
        for (Dim i = 0; i < arguments[1]; i++)
            result = dim_mul(symbols, result, arguments[0]);
        return result;
    }
    return dim_call(symbols, function, arguments, count);
}

// Keyword arguments are sympy's assumptions, such as positive=True.
static bool skip_keyword_argument(Parser *p)
{
    const char *end = p->at + strspn(p->at, " ");
    while (is_word_char(*end))
        end++;
    if (*end == '=')
        p->at = end + strcspn(end, ",)");
    return *end == '=';
}

static Dim parse_call(Parser *p, const char *function)
{
    Dim arguments[MAX_ARGUMENTS];
    int count = 0;
    do {
        if (!skip_keyword_argument(p))
            arguments[count++] = parse_sum(p);
    } while (count < MAX_ARGUMENTS && accept(p, ","));
    expect(p, ")");
    p->failed |= count == 0;
    return p->failed ? DIM_UNKNOWN : apply(p->symbols, function, arguments, count);
}

static Dim parse_atom(Parser *p)
{
    if (accept(p, "?"))
        return DIM_UNKNOWN;
    bool quoted = accept(p, "'");
    char word[MAX_WORD];
    read_word(p, word);
    if (quoted)
        expect(p, "'");
    Dim number = 0;
    if (is_digit(word[0]))
        p->failed |= !parse_int(word, &number);
    if (p->failed || is_digit(word[0]))
        return number;
    return accept(p, "(") ? parse_call(p, word) : dim_named(p->symbols, word);
}

static Dim parse_factor(Parser *p)
{
    p->failed |= ++p->depth > MAX_DEPTH;
    Dim result = 0;
    if (accept(p, "-")) {
        result = dim_mul(p->symbols, -1, parse_factor(p));
    } else if (accept(p, "(")) {
        result = parse_sum(p);
        expect(p, ")");
    } else {
        result = parse_atom(p);
    }
    if (accept(p, "**"))
        result = apply(p->symbols, "Pow", (Dim[]){result, parse_factor(p)}, 2);
    p->depth--;
    return result;
}

static Dim parse_product(Parser *p)
{
    Dim result = parse_factor(p);
    for (;;) {
        if (accept(p, "*"))
            result = dim_mul(p->symbols, result, parse_factor(p));
        else if (accept(p, "//") || accept(p, "/"))
            result = dim_div(p->symbols, result, parse_factor(p));
        else
            return result;
    }
}

static Dim parse_sum(Parser *p)
{
    Dim result = parse_product(p);
    for (;;) {
        if (accept(p, "+"))
            result = dim_add(p->symbols, result, parse_product(p));
        else if (accept(p, "-"))
            result = dim_sub(p->symbols, result, parse_product(p));
        else
            return result;
    }
}

bool dim_parse(Symbols *symbols, const char *text, Dim *dim)
{
    Parser parser = {.symbols = symbols, .at = text};
    *dim = parse_sum(&parser);
    return !parser.failed && parser.at[strspn(parser.at, " \t")] == '\0';
}
