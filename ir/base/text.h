// A growing string, and the ways to put a model's names into one safely.
#pragma once

#include "ir/base/arena.h"

#include <stdarg.h>
#include <stdint.h>
#include <string.h>

// Zero-initialise one to make it; the owner calls text_free or text_finish.
typedef struct Text {
    char *chars; // NUL-terminated once anything has been added
    size_t length;
    size_t capacity;
} Text;

// Makes room for `length` more characters.
void text_grow(Text *text, size_t length);

// Adds `length` characters, for the caller to fill in.
static inline char *text_extend(Text *text, size_t length)
{
    if (!text->chars || text->length + length >= text->capacity)
        text_grow(text, length);
    char *room = text->chars + text->length;
    text->length += length;
    room[length] = '\0';
    return room;
}

static inline void text_add_bytes(Text *text, const void *bytes, size_t length)
{
    char *room = text_extend(text, length);
    if (length)
        memcpy(room, bytes, length);
}

static inline void text_add(Text *text, const char *string)
{
    text_add_bytes(text, string, strlen(string));
}

static inline void text_add_char(Text *text, char c)
{
    *text_extend(text, 1) = c;
}

void text_add_int(Text *text, int64_t number);
// With thousands separators.
void text_add_count(Text *text, int64_t number);
PRINTF_LIKE(2, 3) void text_format(Text *text, const char *format, ...);
PRINTF_LIKE(2, 0) void text_vformat(Text *text, const char *format, va_list arguments);
// Writes as \xNN each byte that could drive a terminal, reorder a line, or is not UTF-8.
void text_add_printable(Text *text, const char *string);
// The same between double quotes, with quotes and backslashes escaped too.
void text_add_quoted(Text *text, const char *bytes, size_t length);
// As one word of a shell command: bare if it can be, else in '...', or in $'...' if unprintable.
void text_add_shell_word(Text *text, const char *string);

void text_free(Text *text);
// Moves the string into `arena`, and leaves `text` empty.
char *text_finish(Text *text, Arena *arena);

// The length of the well-formed UTF-8 character at `bytes`, or 0.
size_t utf8_character(const char *bytes, size_t available, uint32_t *code);
bool is_utf8(const char *string);

static inline bool same(const char *a, const char *b)
{
    return a == b || (a && b && strcmp(a, b) == 0);
}

static inline bool starts_with(const char *string, const char *prefix)
{
    return strncmp(string, prefix, strlen(prefix)) == 0;
}

static inline bool ends_with(const char *string, const char *suffix)
{
    size_t length = strlen(string), tail = strlen(suffix);
    return length >= tail && strcmp(string + length - tail, suffix) == 0;
}

// What follows the last `separator`, or all of `string`.
static inline const char *after_last(const char *string, char separator)
{
    const char *found = strrchr(string, separator);
    return found ? found + 1 : string;
}

#define DECIMAL_DIGITS "0123456789"

static inline bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static inline bool is_word_char(char c)
{
    return is_digit(c) || c == '_' || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

static inline const char *plural(int64_t count)
{
    return count == 1 ? "" : "s";
}

// Whether all of `string` is one decimal integer that fits.
bool parse_int(const char *string, int64_t *number);
// The place of `word` in a list of words with one space between them, or -1.
int word_index(const char *words, const char *word);
// Like strcmp, but a shorter run of digits goes first, so that layer 2 is before layer 10.
int compare_naturally(const char *a, const char *b);
// strcmp, for sorting an array of strings.
int compare_strings(const void *a, const void *b);
// The byte that two hexadecimal digits spell, or -1. It reads no further than the first that is
// none.
int hex_byte(const char *digits);

// These cut a string in place. The first takes off the spaces and tabs around it.
char *cut_blanks(char *text);
// Takes the first line off `rest`, without its LF, CR or CRLF. NULL once nothing is left.
char *cut_line(char **rest);
