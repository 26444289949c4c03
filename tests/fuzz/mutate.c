// Mutates text by tokens. A changed byte seldom leaves text that parses, and cJSON is not
// instrumented, so libFuzzer alone would not get far past the syntax.
#include "runtime/ops/operators.h"
#include "tests/fuzz/fuzz.h"

#include <assert.h>
#include <stdlib.h>

static const char NUMBERS[] =
    "0 0 0 1 1 1 -1 -1 2 2 -2 3 3 -3 4 5 7 8 12 13 -13 33 64 255 65536 "
    "2147483647 2147483648 -2147483648 4294967296 1099511627776 "
    "4611686018427387904 9223372036854775807 -9223372036854775807 "
    "-9223372036854775808 0.0 -0.0 0.5 -1.5 1e-30 1e30 1e308 inf -inf nan";
static const char DTYPE_NAMES[] = "f32 f64 f16 bf16 i64 i32 i16 i8 u8 u32 u64 bool i4 u2 f8e4m3fn "
                                  "f8e8m0 f4e2m1 c64 string";
static const char LITERALS[] = "none null true false [] {} \"\" ? * n 1 0.5 [1] [0,0] [-1]";

typedef struct Mutator {
    const char *text;
    size_t size;
    unsigned seed;
} Mutator;

typedef struct Span {
    const char *start;
    size_t size;
} Span;

static size_t below(Mutator *m, size_t bound)
{
    return (size_t)rand_r(&m->seed) % bound;
}

static bool is_token_char(char c)
{
    return is_word_char(c) || c == '.' || c == '-' || c == '%';
}

static Span token_at(const char *text, size_t size, size_t at)
{
    size_t end = at;
    while (at && is_token_char(text[at - 1]))
        at--;
    while (end < size && is_token_char(text[end]))
        end++;
    return (Span){text + at, end - at};
}

// A long token is no likelier than a short one. It may be empty.
static Span any_token(Mutator *m, const char *text, size_t size)
{
    Span token = {text, 0};
    for (int tries = 0; tries < 64; tries++) {
        size_t at = below(m, size);
        token = token_at(text, size, at);
        if (token.size && token.start == text + at)
            break;
    }
    return token;
}

static Span any_word(Mutator *m, const char *words)
{
    const char *at = words + below(m, strlen(words));
    while (at > words && at[-1] != ' ')
        at--;
    return (Span){at, strcspn(at, " ")};
}

// From a token to the comma, bracket or line break that ends its item of a list.
static Span item_from(const Mutator *m, const char *start)
{
    start -= start > m->text && start[-1] == '"';
    const char *end = start;
    for (int depth = 0; end < m->text + m->size; end++) {
        depth += (*end == '[' || *end == '{' || *end == '(') -
                 (*end == ']' || *end == '}' || *end == ')');
        if (depth < 0 || (!depth && (*end == ',' || *end == '\n')))
            break;
    }
    return (Span){start, (size_t)(end - start)};
}

// Of the namespace that `token` has, and mostly near it in the table, where operands are alike.
static Span any_operator(Mutator *m, const char *token)
{
    enum { NEAR = 300 };
    static Text names;
    static Arena arena;
    if (!names.length) {
        Map index = {0};
        operators_index(&arena, &index);
        EACH (entry, index)
            text_format(&names, "%s ", entry->key);
    }
    assert(names.length);
    const char *found = strstr(names.chars, token);
    size_t place = found && below(m, 2) ? (size_t)(found - names.chars) + below(m, NEAR)
                                        : below(m, names.length);
    return token_at(names.chars, names.length, place % names.length);
}

static Span replacement_for(Mutator *m, Span token)
{
    char word[64];
    snprintf(word, sizeof word, "%.*s", (int)token.size, token.start);
    if (below(m, 8) == 0)
        return any_word(m, LITERALS);
    if (is_digit(word[word[0] == '-']))
        return any_word(m, below(m, 2) ? NUMBERS : "0 1 2 3 4 -1");
    if (word_index(DTYPE_NAMES, word) >= 0)
        return any_word(m, DTYPE_NAMES);
    if (starts_with(word, "aten.") || starts_with(word, "onnx."))
        return any_operator(m, word);
    Span other = any_token(m, m->text, m->size);
    for (int tries = 0; tries < 16 && word[0] == '%' && other.start[0] != '%'; tries++)
        other = any_token(m, m->text, m->size);
    return other;
}

static size_t splice(const Mutator *m, Span old, Span new, size_t room)
{
    size_t size = m->size - old.size + new.size;
    if (size > room)
        return m->size;
    char *at = (char *)old.start, *copy = memory_resize(NULL, new.size);
    memcpy(copy, new.start, new.size);
    memmove(at + new.size, at + old.size, (size_t)(m->text + m->size - (at + old.size)));
    memcpy(at, copy, new.size);
    free(copy);
    return size;
}

static size_t mutate_token(Mutator *m, size_t room)
{
    Span token = any_token(m, m->text, m->size);
    for (int tries = (int)below(m, 3); tries && token.size && !is_digit(token.start[0]); tries--)
        token = any_token(m, m->text, m->size);
    Span item = item_from(m, token.start), nothing = {item.start, 0};
    const char *after = item.start + item.size;
    bool is_last = after == m->text + m->size || (*after != ',' && *after != '\n');
    Span with_comma = !is_last               ? (Span){item.start, item.size + 1}
                      : item.start > m->text ? (Span){item.start - 1, item.size + 1}
                                             : item;
    switch (below(m, 10)) {
    case 0: return splice(m, with_comma, nothing, room);
    case 1: return splice(m, (Span){with_comma.start, 0}, with_comma, room);
    case 2: return splice(m, item, item_from(m, any_token(m, m->text, m->size).start), room);
    default: return splice(m, token, replacement_for(m, token), room);
    }
}

// safetensors and npy give their header's length, which must follow it.
static void mend_header_length(uint8_t *bytes, size_t size, size_t old_size)
{
    enum { SAFETENSORS_HEADER = 8, NPY_LENGTH = 8, NPY_HEADER = 10 };
    if (MIN(size, old_size) <= NPY_HEADER)
        return;
    bool is_npy = bytes[0] == 0x93 && bytes[NPY_HEADER] == '{';
    if (!is_npy && (bytes[SAFETENSORS_HEADER] != '{' || bytes[SAFETENSORS_HEADER - 1]))
        return;
    uint16_t length = 0;
    memcpy(&length, bytes + (is_npy ? NPY_LENGTH : 0), sizeof length);
    length += (uint16_t)(size - old_size);
    memcpy(bytes + (is_npy ? NPY_LENGTH : 0), &length, sizeof length);
}

size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size, size_t room, unsigned seed)
{
    Mutator m = {(const char *)bytes, size, seed};
    bool is_text = size && !memchr(bytes, 0, size) && bytes[0] >= ' ' && bytes[0] <= '~';
    bool by_token = size && below(&m, 4) < (is_text ? 3 : 1);
    size_t mutated = by_token ? mutate_token(&m, room) : LLVMFuzzerMutate(bytes, size, room);
    if (below(&m, 8))
        mend_header_length(bytes, mutated, size);
    return mutated;
}
