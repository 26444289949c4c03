// Estimates tokens from the kinds of a text's characters, with no tokenizer, and fits reports to a
// limit.
#include "report/tokens.h"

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

size_t fit_to_tokens(Text *out, int64_t max_tokens, size_t most, WriteLevel *write, void *context)
{
    // The highest goes first: it has no note of what is left out, so may fit where others do not.
    size_t low = 0, high = most;
    for (size_t level = most; low < high; level = MIN(2 * low + 1, low + (high - low + 1) / 2)) {
        Text attempt = {0};
        write(context, &attempt, level);
        if (!max_tokens || estimate_tokens(attempt.chars, attempt.length) <= max_tokens) {
            text_free(out);
            *out = attempt;
            low = level;
        } else {
            text_free(&attempt);
            high = level - 1;
        }
    }
    if (!low)
        write(context, out, 0);
    return low;
}
