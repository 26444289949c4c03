// The options that choose number formats.
#include "api/options/flags.h"

static bool add_format(Invocation *call, QuantFormats *formats, const char *name)
{
    QuantFormat format;
    EACH (earlier, *formats)
        if (same(earlier->name, name))
            return true;
    if (!quant_format_parse(name, &format, &call->error))
        return false;
    PUSH(&call->arena, *formats, format);
    return true;
}

static bool add_formats(Invocation *call, void *field, const char *value)
{
    for (size_t length;; value += length + 1) {
        length = strcspn(value, ",");
        if (!add_format(call, field, arena_substring(&call->arena, value, length)))
            return false;
        if (!value[length])
            return true;
    }
}

static bool set_axis(Invocation *call, void *field, const char *value)
{
    AxisChoice *choice = field;
    *choice = (AxisChoice){true, ends_with(value, ":")};
    return parse_int(arena_substring(&call->arena, value, strlen(value) - choice->runs_to_last),
                     &choice->axis) ||
           FAIL(&call->error,
                "'%s' is not an axis, such as 0 or -1, or one with those after it, such as 1:",
                value);
}

const Flag QUANT_FLAGS[] = {
    {"--to", "FORMAT,...",
     "f16 bf16 mxfp8 mxfp4 nvfp4, or e4m3 e5m2 int8 int4 [:channel|:GROUP|:none]", add_formats,
     FIELD(quant.formats)},
    {"--axis", "N[:]", "what channels and blocks run along (default: the summed axis, or the last)",
     set_axis, FIELD(quant.axis)},
    {"--save-dequantised", "FILE", "write the tensors as they come back from the format",
     set_string, FIELD(quant.save)},
    {0},
};
