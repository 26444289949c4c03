// One pass goes from quote to quote. A string that is the value of one of the given keys is a
// payload, and the outline has its number in its place. The outline has a limit on its size, and
// the payloads have none.
#include "ir/tensorio/json_outline.h"

#include "ir/tensorio/format.h"

// Takes all before the next quote that is not escaped, and drops that. False if there is none.
static bool take_to_quote(Bytes *rest, Bytes *taken)
{
    *taken = *rest;
    for (const uint8_t *quote; (quote = memchr(rest->start, '"', rest->size));) {
        const uint8_t *escapes = quote;
        while (escapes > rest->start && escapes[-1] == '\\')
            escapes--;
        *rest = bytes_after(*rest, (size_t)(quote - rest->start) + 1);
        if ((quote - escapes) % 2 == 0) {
            taken->size = (size_t)(quote - taken->start);
            return true;
        }
    }
    return false;
}

static bool is_payload(const char *keys, Bytes key, Bytes between)
{
    char word[16] = {0};
    between = bytes_trimmed(between);
    if (!key.size || key.size >= sizeof word || !bytes_start_with(between, ":") ||
        bytes_trimmed(bytes_after(between, 1)).size)
        return false;
    memcpy(word, key.start, key.size);
    return word_index(keys, word) >= 0;
}

static void add_to_outline(Text *text, Bytes bytes, Error *error)
{
    if (text->length + bytes.size > MAX_HEADER)
        error_set(error, "apart from its tensors it is over %d MB, which is the limit",
                  MAX_HEADER >> 20);
    else
        text_add_bytes(text, bytes.start, bytes.size);
}

JsonOutline json_outline_parse(Arena *arena, Bytes bytes, const char *keys, Error *error)
{
    JsonOutline outline = {0};
    Text text = {0};
    Bytes between, string, previous = {0};
    while (take_to_quote(&bytes, &between) && !error->failed) {
        add_to_outline(&text, between, error);
        if (!take_to_quote(&bytes, &string)) {
            error_set(error, "the file is cut short, inside a string");
        } else if (is_payload(keys, previous, between)) {
            text_add_int(&text, (int64_t)outline.payloads.count);
            PUSH(arena, outline.payloads, string);
        } else {
            add_to_outline(&text, (Bytes){string.start - 1, string.size + 2}, error);
        }
        previous = string;
    }
    add_to_outline(&text, between, error);
    if (!error->failed)
        outline.root = json_parse(arena, (Bytes){(const uint8_t *)text.chars, text.length}, error);
    text_free(&text);
    return outline;
}

bool json_outline_payload(const JsonOutline *outline, const cJSON *item, Bytes *payload)
{
    int64_t place = 0;
    if (!json_int(item, &place) || (size_t)place >= outline->payloads.count)
        return false;
    *payload = outline->payloads.items[place];
    return true;
}
