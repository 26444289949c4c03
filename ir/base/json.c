// cJSON holds each number as a double. So before a document is parsed, long integers, NaN and
// Infinity are put in quotes, and json_int and json_double read such strings too. Numbers are
// written as literals that we format, so that each reads back exactly.
#include "ir/base/json.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { EXACT_DIGITS = 15 }; // a double holds every integer of this many digits

static size_t string_length(const char *at, const char *end, Error *error)
{
    const char *next = at + 1;
    for (; next < end && *next != '"'; next += *next == '\\' && next + 1 < end ? 2 : 1)
        if (*next == '\0' || (end - next >= 6 && memcmp(next, "\\u0000", 6) == 0))
            error_set(error, "a JSON string holds a NUL character");
    return (size_t)(next - at) + (next < end);
}

static bool is_bare_char(char c)
{
    return is_word_char(c) || c == '-' || c == '+' || c == '.';
}

static bool needs_quotes(const char *word, size_t length)
{
    size_t sign = word[0] == '-', digits = 0;
    while (sign + digits < length && is_digit(word[sign + digits]))
        digits++;
    if (digits)
        return sign + digits == length && digits > EXACT_DIGITS;
    return (length == 3 && memcmp(word, "NaN", 3) == 0) ||
           (length == sign + 8 && memcmp(word + sign, "Infinity", 8) == 0);
}

// Copies the document with quotes around each number that cJSON would spoil or reject.
static void protect_numbers(Text *out, Bytes bytes, Error *error)
{
    const char *at = (const char *)bytes.start, *end = at + bytes.size, *copied = at;
    while (at < end) {
        size_t length = *at == '"' ? string_length(at, end, error) : 1;
        if (is_bare_char(*at)) {
            while (at + length < end && is_bare_char(at[length]))
                length++;
            if (needs_quotes(at, length)) {
                text_add_bytes(out, copied, (size_t)(at - copied));
                text_add_quoted(out, at, length);
                copied = at + length;
            }
        }
        at += length;
    }
    text_add_bytes(out, copied, (size_t)(end - copied));
}

static void delete_tree(void *tree)
{
    cJSON_Delete(tree);
}

static void report_syntax(const Text *source, const char *stop, Error *error)
{
    size_t line = 1;
    const char *line_start = source->chars;
    for (const char *at = source->chars; at < stop; at++)
        if (*at == '\n') {
            line++;
            line_start = at + 1;
        }
    error_set(error,
              "the JSON is malformed, cut short or nested over %d deep, at line %zu, column %td",
              CJSON_NESTING_LIMIT, line, stop - line_start + 1);
}

const cJSON *json_parse(Arena *arena, Bytes bytes, Error *error)
{
    Text source = {0};
    protect_numbers(&source, bytes_without_bom(bytes), error);
    const char *stop = source.chars;
    errno = 0;
    cJSON *tree = cJSON_ParseWithLengthOpts(source.chars, source.length + 1, &stop, true);
    if (tree)
        arena_defer(arena, delete_tree, tree);
    else if (errno == ENOMEM)
        memory_exhausted();
    else
        report_syntax(&source, stop, error);
    text_free(&source);
    return error->failed ? NULL : tree;
}

const cJSON *json_parse_text(Arena *arena, const char *text)
{
    return text ? json_parse(arena, bytes_of_string(text), &(Error){0}) : NULL;
}

const cJSON *json_get(const cJSON *item, const char *key)
{
    return cJSON_IsObject(item) ? cJSON_GetObjectItemCaseSensitive(item, key) : NULL;
}

const char *json_string(const cJSON *item, const char *key)
{
    return cJSON_GetStringValue(json_get(item, key));
}

bool json_int(const cJSON *item, int64_t *number)
{
    if (cJSON_IsString(item))
        return parse_int(item->valuestring, number);
    if (!cJSON_IsNumber(item) || !(fabs(item->valuedouble) <= 0x1p53))
        return false;
    *number = (int64_t)item->valuedouble;
    return (double)*number == item->valuedouble;
}

bool json_double(const cJSON *item, double *number)
{
    if (cJSON_IsString(item)) {
        char *end = NULL;
        *number = strtod(item->valuestring, &end);
        return end != item->valuestring && *end == '\0';
    }
    *number = cJSON_GetNumberValue(item);
    return cJSON_IsNumber(item);
}

// cJSON reports a failed allocation as NULL, and a report must not silently lose a part.
static void *allocated(void *result)
{
    if (!result)
        memory_exhausted();
    return result;
}

cJSON *json_new_document(Arena *arena)
{
    cJSON *document = allocated(cJSON_CreateObject());
    arena_defer(arena, delete_tree, document);
    return document;
}

static cJSON *attach(cJSON *parent, const char *key, cJSON *item)
{
    if (!(key ? cJSON_AddItemToObject(parent, key, item) : cJSON_AddItemToArray(parent, item)))
        memory_exhausted();
    return item;
}

cJSON *json_add_object(cJSON *parent, const char *key)
{
    return attach(parent, key, cJSON_CreateObject());
}

cJSON *json_add_array(cJSON *parent, const char *key)
{
    return attach(parent, key, cJSON_CreateArray());
}

void json_add_measure(cJSON *parent, const char *key, double measure)
{
    if (isnan(measure))
        json_add_null(parent, key);
    else
        json_add_double(parent, key, measure);
}

void json_add_null(cJSON *parent, const char *key)
{
    attach(parent, key, cJSON_CreateNull());
}

void json_add_string(cJSON *parent, const char *key, const char *string)
{
    if (!string) {
        json_add_null(parent, key);
        return;
    }
    Text valid = {0};
    text_add(&valid, "");
    for (size_t i = 0, length = strlen(string); i < length;) {
        uint32_t code = 0;
        size_t size = utf8_character(string + i, length - i, &code);
        text_add_bytes(&valid, size ? string + i : "\xEF\xBF\xBD", size ? size : 3);
        i += size ? size : 1;
    }
    attach(parent, key, cJSON_CreateString(valid.chars));
    text_free(&valid);
}

void json_add_literal(cJSON *parent, const char *key, const char *literal)
{
    attach(parent, key, cJSON_CreateRaw(literal));
}

void json_add_bool(cJSON *parent, const char *key, bool truth)
{
    attach(parent, key, cJSON_CreateBool(truth));
}

void json_add_int(cJSON *parent, const char *key, int64_t number)
{
    char digits[24];
    snprintf(digits, sizeof digits, "%" PRId64, number);
    json_add_literal(parent, key, digits);
}

// cJSON keeps 15 digits whenever they read back as nearly the same number.
void json_add_double(cJSON *parent, const char *key, double number)
{
    if (!isfinite(number)) {
        json_add_string(parent, key, isnan(number) ? "nan" : number > 0 ? "inf" : "-inf");
        return;
    }
    char digits[32];
    snprintf(digits, sizeof digits, "%.*g", EXACT_DIGITS, number == 0 ? 0 : number);
    if (strtod(digits, NULL) != number)
        snprintf(digits, sizeof digits, "%.17g", number);
    json_add_literal(parent, key, digits);
}

void json_print(Text *out, const cJSON *document, bool indented)
{
    char *printed = allocated(indented ? cJSON_Print(document) : cJSON_PrintUnformatted(document));
    text_add(out, printed);
    cJSON_free(printed);
}
