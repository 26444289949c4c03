// Building, escaping and taking apart strings. What is escaped is valid UTF-8 with no control
// characters and none that reorder a line, so a name from a model cannot drive a terminal.
#include "ir/base/text.h"

#include <ctype.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

void text_grow(Text *text, size_t length)
{
    text->capacity = 2 * (text->length + length) + 64;
    text->chars = memory_resize(text->chars, text->capacity);
}

static void add_digits(Text *text, int64_t number, bool grouped)
{
    char digits[32];
    char *first = digits + sizeof digits;
    uint64_t rest = number < 0 ? -(uint64_t)number : (uint64_t)number;
    for (int place = 0; rest || place == 0; place++, rest /= 10) {
        if (grouped && place && place % 3 == 0)
            *--first = ',';
        *--first = (char)('0' + rest % 10);
    }
    if (number < 0)
        *--first = '-';
    text_add_bytes(text, first, (size_t)(digits + sizeof digits - first));
}

void text_add_int(Text *text, int64_t number)
{
    add_digits(text, number, false);
}

void text_add_count(Text *text, int64_t number)
{
    add_digits(text, number, true);
}

void text_vformat(Text *text, const char *format, va_list arguments)
{
    char brief[256];
    va_list again;
    va_copy(again, arguments);
    size_t length = (size_t)vsnprintf(brief, sizeof brief, format, arguments);
    if (length < sizeof brief)
        text_add_bytes(text, brief, length);
    else
        vsnprintf(text_extend(text, length), length + 1, format, again);
    va_end(again);
}

void text_format(Text *text, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    text_vformat(text, format, arguments);
    va_end(arguments);
}

size_t utf8_character(const char *bytes, size_t available, uint32_t *code)
{
    static const uint32_t LOWEST[] = {0, 0, 0x80, 0x800, 0x10000};
    uint8_t lead = (uint8_t)bytes[0];
    size_t length = lead < 0x80 ? 1 : lead < 0xC0 ? 0 : lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
    if (length == 0 || length > available || lead >= 0xF8)
        return 0;
    *code = length == 1 ? lead : lead & (0xFFU >> (length + 1));
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xC0) != 0x80)
            return 0;
        *code = *code << 6 | (bytes[i] & 0x3FU);
    }
    bool surrogate = *code >= 0xD800 && *code <= 0xDFFF;
    return *code < LOWEST[length] || *code > 0x10FFFF || surrogate ? 0 : length;
}

bool is_utf8(const char *string)
{
    uint32_t code = 0;
    for (size_t left = strlen(string), size = 0; left; left -= size, string += size)
        if (!(size = utf8_character(string, left, &code)))
            return false;
    return true;
}

static bool is_printable(uint32_t code)
{
    bool control = code < 0x20 || (code >= 0x7F && code < 0xA0);
    bool reorders = (code >= 0x2028 && code <= 0x202E) || (code >= 0x2066 && code <= 0x2069);
    return !control && !reorders;
}

static void add_escaped(Text *text, const char *bytes, size_t length, bool quoted)
{
    for (size_t i = 0; i < length;) {
        uint32_t code = 0;
        size_t size = utf8_character(bytes + i, length - i, &code);
        if (size == 0 || !is_printable(code)) {
            text_format(text, "\\x%02x", (uint8_t)bytes[i++]);
            continue;
        }
        if (quoted && (code == '"' || code == '\\'))
            text_add_char(text, '\\');
        text_add_bytes(text, bytes + i, size);
        i += size;
    }
}

void text_add_printable(Text *text, const char *string)
{
    add_escaped(text, string, strlen(string), false);
}

void text_add_quoted(Text *text, const char *bytes, size_t length)
{
    text_add_char(text, '"');
    add_escaped(text, bytes, length, true);
    text_add_char(text, '"');
}

void text_add_shell_word(Text *text, const char *string)
{
    bool bare = string[0] && string[0] != '=';
    for (const char *c = string; *c; c++)
        bare &= is_word_char(*c) || strchr("+,-./:=@", *c);
    if (bare) {
        text_add(text, string);
        return;
    }
    Text printable = {0};
    text_add_printable(&printable, string);
    bool escapes = printable.length != strlen(string);
    text_free(&printable);

    text_add(text, escapes ? "$'" : "'");
    for (const char *c = string; *c; c++) {
        if (escapes && (*c < ' ' || *c > '~' || *c == '\'' || *c == '\\'))
            text_format(text, "\\%03o", (uint8_t)*c);
        else if (*c == '\'')
            text_add(text, "'\\''");
        else
            text_add_char(text, *c);
    }
    text_add_char(text, '\'');
}

void text_free(Text *text)
{
    free(text->chars);
    *text = (Text){0};
}

char *text_finish(Text *text, Arena *arena)
{
    char *string = arena_substring(arena, text->chars, text->length);
    text_free(text);
    return string;
}

bool parse_int(const char *string, int64_t *number)
{
    char *end = NULL;
    errno = 0;
    *number = strtoll(string, &end, 10);
    return is_digit(string[string[0] == '-']) && *end == '\0' && errno == 0;
}

int word_index(const char *words, const char *word)
{
    size_t length = strlen(word);
    if (length == 0 || strchr(word, ' '))
        return -1;
    for (const char *at = words; (at = strstr(at, word)); at += length) {
        if ((at > words && at[-1] != ' ') || (at[length] && at[length] != ' '))
            continue;
        int index = 0;
        while (words < at)
            index += *words++ == ' ';
        return index;
    }
    return -1;
}

int compare_naturally(const char *a, const char *b)
{
    for (; *a && *b; a++, b++) {
        size_t here = strspn(a, DECIMAL_DIGITS), there = strspn(b, DECIMAL_DIGITS);
        if (here && there && here != there)
            return here < there ? -1 : 1;
        if (*a != *b)
            break;
    }
    return (unsigned char)*a - (unsigned char)*b;
}

int compare_strings(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

int hex_byte(const char *digits)
{
    bool is_valid = isxdigit((uint8_t)digits[0]) && isxdigit((uint8_t)digits[1]);
    return is_valid ? (int)strtol((char[]){digits[0], digits[1], '\0'}, NULL, 16) : -1;
}

char *cut_blanks(char *text)
{
    text += strspn(text, " \t");
    for (size_t length = strlen(text); length && strchr(" \t", text[length - 1]);)
        text[--length] = '\0';
    return text;
}

char *cut_line(char **rest)
{
    char *line = *rest, *end = line + strcspn(line, "\r\n");
    *rest = end + (starts_with(end, "\r\n") ? 2 : *end != '\0');
    *end = '\0';
    return *rest > line ? line : NULL;
}
