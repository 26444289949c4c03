// Looking up the ranges and clauses of a signature. A range is found by the text of its subject,
// which is a size's formula or an input's name.
#include "ir/signature.h"

static const SizeRange *range_of(const Model *model, const char *subject, bool is_input)
{
    EACH (range, model->signature.ranges)
        if (range->is_input == is_input && same(range->subject, subject))
            return range;
    return NULL;
}

const SizeRange *model_size_range(const Model *model, Dim size)
{
    return dim_is_known(size) ? NULL : range_of(model, dim_formula(&model->symbols, size), false);
}

const SizeRange *model_input_range(const Model *model, const Value *input)
{
    return range_of(model, input->name, true);
}

// Whether `part` is all of `formula`, or one of the names in it.
static bool occurs_in(const char *formula, const char *part)
{
    for (const char *at = strstr(formula, part); at && *at; at = strstr(at + 1, part))
        if ((at == formula || !is_word_char(at[-1])) && !is_word_char(at[strlen(part)]))
            return true;
    return false;
}

SizeRanges model_ranges_in_use(Arena *arena, const Model *model)
{
    SizeRanges used = {0};
    EACH (range, model->signature.ranges) {
        bool is_used = false;
        EACH (input, model->graph->inputs) {
            const Shape *shape = &(*input)->type.shape;
            is_used |= range->is_input && same(range->subject, (*input)->name);
            for (int axis = 0; !range->is_input && !is_used && axis < shape->rank; axis++)
                is_used =
                    occurs_in(dim_formula(&model->symbols, shape->dims[axis]), range->subject);
        }
        if (is_used)
            PUSH(arena, used, *range);
    }
    return used;
}

void range_print(Text *out, const SizeRange *range)
{
    if (range->least != INT64_MIN)
        text_add_int(out, range->least);
    text_add(out, "..");
    if (range->most != INT64_MAX)
        text_add_int(out, range->most);
}

const char *model_clause(const Model *model, const char *name)
{
    EACH (clause, model->signature.clauses)
        if (same(clause->name, name))
            return clause->text;
    return NULL;
}

bool clause_is_plain(const Clause *clause)
{
    const char *text = clause->text;
    bool is_flat = !text[strspn(text, "(*, )")] && !strchr(text + (text[0] != '\0'), '(');
    return is_flat && !(same(clause->name, CLAUSE_RETURNS) && same(text, "(*)"));
}
