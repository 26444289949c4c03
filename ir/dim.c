// A symbolic size is a polynomial with integer coefficients. Its factors are names, or calls such
// as floordiv(n,2) that are kept as text. Each polynomial is put in one canonical order and
// interned by its text, so equal ones have the same Dim. Whatever passes the limits below is
// DIM_UNKNOWN.
#include "ir/dim.h"

#include <stdlib.h>

enum { MAX_TERMS = 12, MAX_FACTORS = 6, MAX_TEXT = 512 };

// Factors are interned and sorted, so that equal products have equal bytes.
typedef struct Term {
    int64_t coefficient;
    const char *factors[MAX_FACTORS];
    int count;
} Term;

typedef struct Polynomial {
    const char *text;
    Dim dim;
    bool unknown;
    int count;
    Term terms[MAX_TERMS];
} Polynomial;

static const Polynomial *find(const Symbols *symbols, Dim dim)
{
    uint64_t index = (uint64_t)(DIM_UNKNOWN - 1 - dim);
    return index < symbols->polynomials.count ? symbols->polynomials.items[index] : NULL;
}

static Polynomial expand(const Symbols *symbols, Dim dim)
{
    if (dim_is_known(dim))
        return (Polynomial){.count = dim != 0, .terms = {{.coefficient = dim}}};
    const Polynomial *found = find(symbols, dim);
    return found ? *found : (Polynomial){.unknown = true};
}

// Higher degrees first, then by name.
static int compare_terms(const void *first, const void *second)
{
    const Term *a = first, *b = second;
    int order = b->count - a->count;
    for (int i = 0; order == 0 && i < MIN(a->count, b->count); i++)
        order = strcmp(a->factors[i], b->factors[i]);
    return order;
}

static void add_term(Polynomial *sum, Term term)
{
    for (Term *like = sum->terms; like < sum->terms + sum->count; like++)
        if (compare_terms(like, &term) == 0) {
            sum->unknown |=
                __builtin_add_overflow(like->coefficient, term.coefficient, &like->coefficient);
            if (like->coefficient == 0)
                *like = sum->terms[--sum->count];
            return;
        }
    if (sum->count == MAX_TERMS)
        sum->unknown = true;
    else
        sum->terms[sum->count++] = term;
}

static void print_term(Text *out, const Term *term)
{
    if (out->length && term->coefficient > 0)
        text_add_char(out, '+');
    bool implied = term->count && (term->coefficient == 1 || term->coefficient == -1);
    if (!implied)
        text_add_int(out, term->coefficient);
    else if (term->coefficient < 0)
        text_add_char(out, '-');
    for (int i = 0; i < term->count; i++) {
        if (i || !implied)
            text_add_char(out, '*');
        text_add(out, term->factors[i]);
    }
}

// A formula has a sign and then a number, so the least integer would not read back.
static bool is_spellable(Dim dim)
{
    return dim != DIM_UNKNOWN && dim != INT64_MIN;
}

static Dim intern(Symbols *symbols, Polynomial *polynomial)
{
    if (polynomial->unknown)
        return DIM_UNKNOWN;
    qsort(polynomial->terms, (size_t)polynomial->count, sizeof(Term), compare_terms);
    if (polynomial->count == 0 || polynomial->terms[0].count == 0)
        return polynomial->count ? polynomial->terms[0].coefficient : 0;

    for (int i = 0; i < polynomial->count; i++)
        if (!is_spellable(polynomial->terms[i].coefficient))
            return DIM_UNKNOWN;

    Text text = {0};
    for (int i = 0; i < polynomial->count; i++)
        print_term(&text, &polynomial->terms[i]);
    Polynomial *kept = map_get(&symbols->by_text, text.chars);
    if (!kept && text.length <= MAX_TEXT) {
        kept = arena_copy(symbols->arena, polynomial, sizeof *polynomial);
        kept->text = arena_string(symbols->arena, text.chars);
        kept->dim = DIM_UNKNOWN - 1 - (Dim)symbols->polynomials.count;
        PUSH(symbols->arena, symbols->polynomials, kept);
        map_put(symbols->arena, &symbols->by_text, kept->text, kept);
    }
    text_free(&text);
    return kept ? kept->dim : DIM_UNKNOWN;
}

// Frees `text`.
static Dim intern_factor(Symbols *symbols, Text *text)
{
    const Polynomial *kept = map_get(&symbols->by_text, text->chars);
    if (kept) {
        text_free(text);
        return kept->dim;
    }
    Polynomial alone = {.count = 1, .terms = {{1, {text_finish(text, symbols->arena)}, 1}}};
    return intern(symbols, &alone);
}

Dim dim_named(Symbols *symbols, const char *name)
{
    Text text = {0};
    text_add(&text, !name[0] || is_digit(name[0]) ? "_" : "");
    for (const char *c = name; *c; c++)
        if (is_word_char(*c))
            text_add_char(&text, *c);
        else if ((uint8_t)*c < 0x80)
            text_add_char(&text, '_');
        else // names in other scripts must stay distinct
            text_format(&text, "x%02x", (uint8_t)*c);
    return intern_factor(symbols, &text);
}

Dim dim_call(Symbols *symbols, const char *function, const Dim *arguments, int count)
{
    for (int i = 0; i < count; i++)
        if (!is_spellable(arguments[i]))
            return DIM_UNKNOWN;
    Text text = {0};
    text_format(&text, "%s(", function);
    for (int i = 0; i < count; i++) {
        text_add(&text, i ? "," : "");
        dim_print(&text, symbols, arguments[i]);
    }
    text_add_char(&text, ')');
    return intern_factor(symbols, &text);
}

Dim dim_add(Symbols *symbols, Dim a, Dim b)
{
    Dim result = 0;
    if (dim_is_known(a) && dim_is_known(b))
        return __builtin_add_overflow(a, b, &result) ? DIM_UNKNOWN : result;
    Polynomial sum = expand(symbols, a), other = expand(symbols, b);
    sum.unknown |= other.unknown;
    for (int i = 0; i < other.count; i++)
        add_term(&sum, other.terms[i]);
    return intern(symbols, &sum);
}

Dim dim_sub(Symbols *symbols, Dim a, Dim b)
{
    return dim_add(symbols, a, dim_mul(symbols, -1, b));
}

static bool multiply_terms(Term *product, const Term *other)
{
    if (product->count + other->count > MAX_FACTORS)
        return false;
    for (int i = 0; i < other->count; i++)
        product->factors[product->count++] = other->factors[i];
    qsort(product->factors, (size_t)product->count, sizeof(char *), compare_strings);
    return !__builtin_mul_overflow(product->coefficient, other->coefficient, &product->coefficient);
}

Dim dim_mul(Symbols *symbols, Dim a, Dim b)
{
    Dim result = 0;
    if ((dim_is_known(a) && dim_is_known(b)) || a == 0 || b == 0)
        return __builtin_mul_overflow(a, b, &result) ? DIM_UNKNOWN : result;
    Polynomial left = expand(symbols, a), right = expand(symbols, b);
    Polynomial product = {.unknown = left.unknown || right.unknown};
    for (int i = 0; i < left.count; i++)
        for (int j = 0; j < right.count; j++) {
            Term term = left.terms[i];
            product.unknown |= !multiply_terms(&term, &right.terms[j]);
            add_term(&product, term);
        }
    return intern(symbols, &product);
}

static bool divide_term(Term *term, const Term *divisor)
{
    if (divisor->coefficient < 0 || term->coefficient % divisor->coefficient != 0)
        return false;
    term->coefficient /= divisor->coefficient;
    int kept = 0, cancelled = 0;
    for (int i = 0; i < term->count; i++)
        if (cancelled < divisor->count && same(term->factors[i], divisor->factors[cancelled]))
            cancelled++;
        else
            term->factors[kept++] = term->factors[i];
    term->count = kept;
    return cancelled == divisor->count;
}

Dim dim_div(Symbols *symbols, Dim a, Dim b)
{
    if (b == 0 || a == DIM_UNKNOWN || b == DIM_UNKNOWN)
        return DIM_UNKNOWN;
    if (b == -1)
        return dim_mul(symbols, a, -1);
    if (dim_is_known(a) && dim_is_known(b))
        return a / b - (a % b != 0 && (a < 0) != (b < 0));
    if (a == b)
        return 1;

    // Dividing by the divisor's first term gives the quotient whenever that is a single term.
    Polynomial dividend = expand(symbols, a), divisor = expand(symbols, b), quotient = {0};
    for (int i = 0; i < dividend.count && divisor.count; i++)
        if (divide_term(&dividend.terms[i], &divisor.terms[0]))
            add_term(&quotient, dividend.terms[i]);
    Dim whole = intern(symbols, &quotient);
    Dim remainder = dim_sub(symbols, a, dim_mul(symbols, whole, b));
    if (remainder == 0 || (dim_is_known(remainder) && dim_is_known(b)))
        return dim_add(symbols, whole, remainder ? dim_div(symbols, remainder, b) : 0);
    return dim_call(symbols, "floordiv", (Dim[]){a, b}, 2);
}

Dim dim_ceil_div(Symbols *symbols, Dim a, Dim b)
{
    return dim_div(symbols, dim_add(symbols, a, dim_sub(symbols, b, 1)), b);
}

static Dim extreme(Symbols *symbols, Dim a, Dim b, bool wants_larger)
{
    if (dim_is_known(a) && dim_is_known(b))
        return wants_larger ? MAX(a, b) : MIN(a, b);
    Dim excess = dim_sub(symbols, a, b);
    if (dim_is_known(excess))
        return (excess > 0) == wants_larger ? a : b;
    // Either order gives one formula, with a number first, as PyTorch writes it.
    bool swaps = dim_is_known(b) || (!dim_is_known(a) && b > a);
    return dim_call(symbols, wants_larger ? "Max" : "Min", (Dim[]){swaps ? b : a, swaps ? a : b},
                    2);
}

Dim dim_min(Symbols *symbols, Dim a, Dim b)
{
    return extreme(symbols, a, b, false);
}

Dim dim_max(Symbols *symbols, Dim a, Dim b)
{
    return extreme(symbols, a, b, true);
}

int dim_likely_sign(const Symbols *symbols, Dim dim)
{
    Polynomial polynomial = expand(symbols, dim);
    for (const Term *term = polynomial.terms; term < polynomial.terms + polynomial.count; term++)
        if (term->coefficient > 0)
            return term->count > 0; // the constant is the last term
    return -1;
}

Dim dim_substitute(Symbols *symbols, Dim dim, Dim (*size_of)(void *, const char *), void *context)
{
    Polynomial polynomial = expand(symbols, dim);
    Dim sum = polynomial.unknown ? DIM_UNKNOWN : 0;
    for (const Term *term = polynomial.terms; term < polynomial.terms + polynomial.count; term++) {
        Dim product = term->coefficient;
        for (int i = 0; i < term->count; i++)
            product = dim_mul(symbols, product, size_of(context, term->factors[i]));
        sum = dim_add(symbols, sum, product);
    }
    return sum;
}

const char *dim_formula(const Symbols *symbols, Dim dim)
{
    const Polynomial *polynomial = symbols ? find(symbols, dim) : NULL;
    return polynomial ? polynomial->text : "?";
}

void dim_print(Text *out, const Symbols *symbols, Dim dim)
{
    if (dim_is_known(dim))
        text_add_int(out, dim);
    else
        text_add(out, dim_formula(symbols, dim));
}

void symbols_share(Symbols *to, const Symbols *from)
{
    EACH (polynomial, from->polynomials) {
        PUSH(to->arena, to->polynomials, *polynomial);
        map_put(to->arena, &to->by_text, (*polynomial)->text, *polynomial);
    }
}
