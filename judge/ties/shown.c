// Which steps are worth settling. A product adds up so many that their sum is noise like any other,
// and to look for the way that each one fell would cost much and show nothing.
#include "judge/ties/search.h"

static bool is_product(const Node *node)
{
    static const char *const STEMS[] = {"MatMul",    "Gemm",      "Conv",    "Einsum",
                                        "Attention", "matmul",    "mm.",     ".conv",
                                        "einsum",    "attention", ".linear."};
    for (size_t i = 0; i < COUNT_OF(STEMS); i++)
        if (strstr(node->op, STEMS[i]))
            return true;
    return false;
}

const bool *ties_shown(Arena *arena, const Model *model, const bool *observed)
{
    bool *shown = arena_copy(arena, observed, model->value_count * sizeof *shown);
    for (size_t i = model->graph->nodes.count; i-- > 0;) {
        const Node *node = model->graph->nodes.items[i];
        if (node_has_marked_result(node, shown) && !is_product(node))
            node_mark_uses(node, shown);
    }
    return shown;
}

// A product that gives codes has its steps after its sums. Any other has them before.
bool ties_are_shown_at(const Node *node, const bool *shown)
{
    return shown && node_has_marked_result(node, shown) &&
           (!is_product(node) || dtype_is_integer(node_result(node)->type.dtype));
}
