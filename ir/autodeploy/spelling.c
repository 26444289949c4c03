// A dump parts sizes with an x, which a name may hold too, so the reader and the printer share one
// rule for where a size ends. A type that is not understood is kept as its text, and is no error.
#include "ir/autodeploy/spelling.h"

static const char BUILT_IN[] = "<built-in function ", OPERATOR[] = "operator.";
static const char PYTHON_OPERATORS[] = "getitem add sub mul truediv floordiv mod pow neg pos eq ne "
                                       "lt le gt ge and_ or_ xor not_ lshift rshift matmul";

char *cut_at_last_colon(char *text)
{
    char *colon = strrchr(text, ':');
    if (!colon)
        return NULL;
    *colon = '\0';
    return cut_blanks(colon + 1);
}

size_t length_outside_brackets(const char *text, const char *stops)
{
    size_t length = 0, depth = 0;
    for (char c = text[0]; c && (depth || !strchr(stops, c)); c = text[++length])
        if (strchr("([{", c))
            depth++;
        else if (depth && strchr(")]}", c))
            depth--;
    return length;
}

const char *without_addresses(Model *model, const char *text, size_t length)
{
    static const char ADDRESS[] = " at 0x";
    Text kept = {0};
    text_add(&kept, "");
    for (const char *at = text; at < text + length;)
        if (starts_with(at, ADDRESS))
            at += strlen(ADDRESS) + strspn(at + strlen(ADDRESS), "0123456789abcdefABCDEF");
        else
            text_add_char(&kept, *at++);
    const char *interned = model_intern(model, cut_blanks(kept.chars));
    text_free(&kept);
    return interned;
}

// An x parts two sizes unless it is inside a name, as in Max(1, s0). PyTorch's symbols end in
// digits.
static size_t size_length(const char *shape)
{
    size_t length = length_outside_brackets(shape, "x");
    while (shape[length] &&
           !(length && (strchr("0123456789)? ", shape[length - 1]) || is_digit(shape[length + 1]))))
        length += 1 + length_outside_brackets(shape + length + 1, "x");
    return length;
}

static bool parse_shape(Symbols *symbols, const char *text, Shape *shape)
{
    *shape = (Shape){.rank = same(text, "?") ? RANK_UNKNOWN : 0};
    if (same(text, "?") || same(text, "scalar"))
        return true;
    Error problem = {0};
    for (bool more = true; more;) {
        Text size = {0};
        text_add_bytes(&size, text, size_length(text));
        more = text[size.length] != '\0';
        text += size.length + more;
        Dim dim = DIM_UNKNOWN;
        bool parsed = size.length && dim_parse(symbols, size.chars, &dim);
        text_free(&size);
        if (!parsed || !shape_append(shape, dim, &problem))
            return false;
    }
    return shape_validate(shape, &problem);
}

Type autodeploy_type(Model *model, const char *shape, const char *dtype)
{
    Type type = {.dtype = dtype_spelt_as(dtype, SPELLING_TORCH)};
    bool is_tensor = type.dtype || same(dtype, "unknown") || same(dtype, "N/A");
    if (is_tensor && parse_shape(&model->symbols, shape, &type.shape))
        return type;
    type = TYPE_UNKNOWN;
    type.container = same(shape, "?") ? model_intern(model, dtype)
                                      : arena_format(&model->arena, "%s : %s", shape, dtype);
    return type;
}

void autodeploy_shape_print(Text *out, const Symbols *symbols, const Shape *shape)
{
    text_add(out, shape->rank == RANK_UNKNOWN ? "?" : shape->rank == 0 ? "scalar" : "");
    for (int axis = 0; axis < shape->rank; axis++) {
        Text size = {0};
        dim_print(&size, symbols, shape->dims[axis]);
        // Parentheses keep apart what would not read back as one size, as in (batch)x(seq).
        text_add(&size, "x?");
        int length = (int)size.length - 2;
        bool is_plain = size_length(size.chars) == (size_t)length &&
                        (shape->rank > 1 || shape->dims[0] != DIM_UNKNOWN);
        text_format(out, is_plain ? "%s%.*s" : "%s(%.*s)", axis ? "x" : "", length, size.chars);
        text_free(&size);
    }
}

const char *autodeploy_operator(Model *model, const char *target)
{
    if (!starts_with(target, BUILT_IN))
        return target;
    Text op = {0};
    const char *name = target + strlen(BUILT_IN);
    text_format(&op, "%s%.*s", OPERATOR, (int)strcspn(name, ">"), name);
    if (word_index(PYTHON_OPERATORS, op.chars + strlen(OPERATOR)) >= 0)
        target = model_intern(model, op.chars);
    text_free(&op);
    return target;
}

void autodeploy_target_print(Text *out, const char *op)
{
    bool is_python = starts_with(op, OPERATOR);
    text_add(out, is_python ? BUILT_IN : "");
    text_add_printable(out, is_python ? op + strlen(OPERATOR) : op);
    text_add(out, is_python ? ">" : "");
}
