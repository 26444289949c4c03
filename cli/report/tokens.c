#include "cli/report/tokens.h"

#include "ir/base/text.h"

// A byte-pair tokenizer cuts a text where the kind of character changes, and long runs again.
typedef enum Kind { LETTERS, DIGITS, SPACES, PUNCTUATION, OTHER } Kind;

static const size_t CHARS_PER_TOKEN[] = {
    [LETTERS] = 5, [DIGITS] = 2, [SPACES] = 2, [PUNCTUATION] = 2, [OTHER] = 1};

static Kind kind_of(char c)
{
    if (is_digit(c))
        return DIGITS;
    if (is_word_char(c) && c != '_')
        return LETTERS;
    return c == ' ' ? SPACES : c > ' ' && c <= '~' ? PUNCTUATION : OTHER;
}

int64_t estimate_tokens(const char *chars, size_t length)
{
    size_t tokens = 0;
    for (size_t start = 0, end = 0; start < length; start = end) {
        Kind kind = kind_of(chars[start]);
        while (end < length && kind_of(chars[end]) == kind)
            end++;
        // The last space is part of the token that follows it.
        size_t run = end - start - (kind == SPACES);
        tokens += (run + CHARS_PER_TOKEN[kind] - 1) / CHARS_PER_TOKEN[kind];
    }
    return (int64_t)tokens;
}
