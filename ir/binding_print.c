// A binding as text: as a recipe, or as a map has it, where a key has only the quotes that it
// needs.
#include "ir/base/text.h"
#include "ir/binding.h"
#include "ir/recipe.h"

static void print_range(Text *out, const AxisRange *range)
{
    if (range->is_index || range->start || range->end != INT64_MAX)
        text_add_int(out, range->start);
    text_add(out, range->is_index ? "" : ":");
    if (!range->is_index && range->end != INT64_MAX)
        text_add_int(out, range->end);
    if (!range->is_index && range->stride != 1)
        text_format(out, ":%lld", (long long)range->stride);
}

void subscript_print(Text *out, const Subscript *subscript)
{
    text_add(out, "[");
    for (int i = 0; i < subscript->count; i++) {
        text_add(out, i ? ", " : "");
        text_add(out, i == subscript->before_ellipsis ? "..., " : "");
        print_range(out, &subscript->ranges[i]);
    }
    text_add(out, "]");
}

typedef void KeyPrinter(Text *out, const Binding *key);

static void print_with_shape(Text *out, const Binding *key)
{
    Arena scratch = {0};
    text_add(out, recipe_of_original(&scratch, key->key, &key->numbers));
    arena_free(&scratch);
}

static bool is_plain_char(char c)
{
    return c >= ' ' && c <= '~' && c != '`' && c != '\\';
}

// Quotes alone may be taken off, and what is left must then look like no binding.
bool key_needs_backticks(const char *key)
{
    for (const char *c = key; *c; c++)
        if (!is_plain_char(*c) || strchr("*#'\"[", *c))
            return true;
    return !*key || key[strspn(key, "abcdefghijklmnopqrstuvwxyz")] == '(';
}

static void print_in_backticks(Text *out, const char *key)
{
    text_add_char(out, '`');
    for (; *key; key++)
        if (is_plain_char(*key))
            text_add_char(out, *key);
        else
            text_format(out, "\\x%02x", (unsigned char)*key);
    text_add_char(out, '`');
}

static void print_pattern(Text *out, const Binding *key)
{
    // A line that starts with `#` is a comment, and an operand that is a number is an axis.
    bool is_bare = *key->key != '#' && key->key[strspn(key->key, "0123456789*+-")];
    for (const char *c = key->key; *c; c++)
        is_bare &= is_word_char(*c) || strchr("./:@-*#", *c);
    if (key->is_literal)
        print_in_backticks(out, key->key);
    else
        text_format(out, is_bare ? "%s" : "'%s'", key->key);
}

static void print_name(Text *out, const Binding *key)
{
    print_pattern(out, &(Binding){.key = key->key, .is_literal = key_needs_backticks(key->key)});
}

static void print_tree(Text *out, const Binding *binding, KeyPrinter *print_key)
{
    static const char *const FUNCTIONS[] = {[BINDING_RESHAPE] = "reshape(",
                                            [BINDING_PERMUTE] = "permute(",
                                            [BINDING_CONCAT] = "concat(",
                                            [BINDING_SUM] = "sum("};
    if (binding->kind == BINDING_KEY) {
        print_key(out, binding);
    } else if (binding->kind == BINDING_SLICE) {
        print_tree(out, binding->operands.items[0], print_key);
        subscript_print(out, &binding->subscript);
    } else {
        EACH (operand, binding->operands) {
            text_add(out, operand == binding->operands.items ? FUNCTIONS[binding->kind] : ", ");
            print_tree(out, *operand, print_key);
        }
        for (int i = 0; i < binding->numbers.rank; i++)
            text_format(out, ", %lld", (long long)binding->numbers.dims[i]);
        text_add(out, ")");
    }
}

void binding_print(Text *out, const Binding *binding)
{
    print_tree(out, binding, print_with_shape);
}

const char *binding_text(Arena *arena, const Binding *binding, bool has_wildcards)
{
    Text text = {0};
    print_tree(&text, binding, has_wildcards ? print_pattern : print_name);
    return text_finish(&text, arena);
}
