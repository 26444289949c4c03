// A binding as text. Every key is quoted, and has its shape, as in a recipe.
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

void binding_print(Text *out, const Binding *binding)
{
    static const char *const FUNCTIONS[] = {[BINDING_RESHAPE] = "reshape(",
                                            [BINDING_PERMUTE] = "permute(",
                                            [BINDING_CONCAT] = "concat(",
                                            [BINDING_SUM] = "sum("};
    if (binding->kind == BINDING_KEY) {
        Arena scratch = {0};
        text_add(out, recipe_of_original(&scratch, binding->key, &binding->numbers));
        arena_free(&scratch);
    } else if (binding->kind == BINDING_SLICE) {
        binding_print(out, binding->operands.items[0]);
        subscript_print(out, &binding->subscript);
    } else {
        EACH (operand, binding->operands) {
            text_add(out, operand == binding->operands.items ? FUNCTIONS[binding->kind] : ", ");
            binding_print(out, *operand);
        }
        for (int i = 0; i < binding->numbers.rank; i++)
            text_format(out, ", %lld", (long long)binding->numbers.dims[i]);
        text_add(out, ")");
    }
}
