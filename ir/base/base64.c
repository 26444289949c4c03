// Base64 with the standard alphabet. Decoding needs no padding, and refuses any other character,
// white space included. Encoding always pads.
#include "ir/base/base64.h"

enum { DIGIT_BITS = 6, NO_DIGIT = 1 << DIGIT_BITS };

static const char DIGITS[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

bool base64_decode(Arena *arena, Bytes text, Bytes *decoded)
{
    uint8_t values[UINT8_MAX + 1];
    memset(values, NO_DIGIT, sizeof values);
    for (int i = 0; i < NO_DIGIT; i++)
        values[(uint8_t)DIGITS[i]] = (uint8_t)i;
    while (text.size && text.start[text.size - 1] == '=')
        text.size--;

    uint8_t *bytes = arena_alloc(arena, text.size / 4 + 1, 3), *end = bytes;
    uint32_t group = 0;
    int digits = 0;
    for (size_t i = 0; i < text.size; i++) {
        if (values[text.start[i]] == NO_DIGIT) {
            if (!bytes_start_with(bytes_after(text, i), "\\/"))
                return false;
            continue;
        }
        group = group << DIGIT_BITS | values[text.start[i]];
        if (++digits == 4) {
            *end++ = (uint8_t)(group >> 16);
            *end++ = (uint8_t)(group >> 8);
            *end++ = (uint8_t)group;
            digits = 0;
        }
    }
    for (int bits = digits * DIGIT_BITS; bits >= 8; bits -= 8)
        *end++ = (uint8_t)(group >> (bits - 8));
    *decoded = (Bytes){bytes, (size_t)(end - bytes)};
    return digits != 1;
}

void base64_encode(Text *out, Bytes bytes)
{
    for (size_t done = 0; done < bytes.size; done += 3) {
        size_t count = MIN(bytes.size - done, 3);
        uint32_t group = 0;
        for (size_t i = 0; i < count; i++)
            group |= (uint32_t)bytes.start[done + i] << (16 - 8 * i);
        char digits[] = "====";
        for (size_t i = 0; i <= count; i++)
            digits[i] = DIGITS[group >> (18 - DIGIT_BITS * i) & (NO_DIGIT - 1)];
        text_add_bytes(out, digits, 4);
    }
}
