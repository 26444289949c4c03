// The table of formats by their spellings, and the reading of a name with its choice of scale.
#include "runtime/quant/format.h"

#include "ir/base/text.h"

// A row's name holds its spellings, with spaces between.
static const QuantFormat FORMATS[] = {
    {"f16 fp16", DTYPE_F16, SCALE_NONE},
    {"bf16", DTYPE_BF16, SCALE_NONE},
    {"e4m3 fp8 fp8-e4m3 f8e4m3fn", DTYPE_F8E4M3FN, SCALE_F32},
    {"e5m2 fp8-e5m2 f8e5m2", DTYPE_F8E5M2, SCALE_F32},
    {"int8", DTYPE_I8, SCALE_F32},
    {"int4", DTYPE_I4, SCALE_F32},
    {"mxfp8 mxfp8-e4m3", DTYPE_F8E4M3FN, SCALE_POWER_OF_TWO, 32},
    {"mxfp8-e5m2", DTYPE_F8E5M2, SCALE_POWER_OF_TWO, 32},
    {"mxfp4", DTYPE_F4E2M1, SCALE_POWER_OF_TWO, 32},
    {"nvfp4", DTYPE_F4E2M1, SCALE_TWO_LEVELS, 16},
};

static bool refuse_name(const char *name, Error *error)
{
    Text names = {0};
    for (const QuantFormat *row = FORMATS; row < FORMATS + COUNT_OF(FORMATS); row++)
        text_format(&names, " %.*s", (int)strcspn(row->name, " "), row->name);
    error_set(error, "'%s' is not one of:%s", name, names.chars);
    text_free(&names);
    return false;
}

static bool parse_block(const char *word, QuantFormat *format, Error *error)
{
    if (format->rule != SCALE_F32)
        return FAIL(error, "'%s': this format has no choice of scale; leave out ':%s'",
                    format->name, word);
    if (same(word, "none"))
        format->rule = SCALE_NONE;
    else if (same(word, "channel"))
        format->block = BLOCK_IS_CHANNEL;
    else if (!same(word, "tensor") && !(parse_int(word, &format->block) && format->block > 0))
        return FAIL(error, "'%s': after the colon comes tensor, channel, none or a group's size",
                    format->name);
    return true;
}

bool quant_format_parse(const char *text, QuantFormat *format, Error *error)
{
    const char *colon = strchr(text, ':');
    char name[32] = "";
    memcpy(name, text, MIN(strcspn(text, ":"), sizeof name - 1));
    for (const QuantFormat *row = FORMATS; row < FORMATS + COUNT_OF(FORMATS); row++)
        if (word_index(row->name, name) >= 0) {
            *format = *row;
            format->name = text;
            return !colon || parse_block(colon + 1, format, error);
        }
    return refuse_name(text, error);
}

NumberGrid grid_of(DType dtype)
{
    DTypeTraits traits = dtype_traits(dtype);
    if (traits.kind != KIND_FLOAT)
        return (NumberGrid){ldexp(1, traits.bits), ldexp(1, -traits.bits), traits.largest};
    return (NumberGrid){ldexp(1, 1 - traits.exponent_bias), ldexp(1, -traits.mantissa_bits),
                        traits.largest};
}
