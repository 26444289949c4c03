// What each value depends on, and which inputs are masks.

#include "judge/equiv/trial.h"

#include <strings.h>

static void mark_masks(Side *side, bool *marks)
{
    const Nodes *nodes = &side->model->graph->nodes;
    for (size_t i = nodes->count; i-- > 0;) {
        const Node *node = nodes->items[i];
        if (node_has_softmax(node) ||
            (node_has_marked_result(node, marks) && node_passes_on_mask(node)))
            node_mark_uses(node, marks);
    }
}

// Some masks are for no softmax, such as that of a mean over tokens.
static bool is_called_mask(const char *name)
{
    for (; *name; name++)
        if (strncasecmp(name, "mask", 4) == 0)
            return true;
    return false;
}

static void find_masks(Pairer *p)
{
    Arena scratch = {0};
    bool *in_a = NEW_ARRAY(&scratch, bool, p->a.model->value_count),
         *in_b = NEW_ARRAY(&scratch, bool, p->b.model->value_count);
    mark_masks(&p->a, in_a);
    mark_masks(&p->b, in_b);
    for (size_t id = 0; id < p->a.model->value_count; id++) {
        Entry *entry = &p->a.entries[id];
        const Held *held = p->a.exact.held[id];
        entry->is_mask = holds_tensor(held) && held->traits.dtype == DTYPE_BOOL &&
                         (in_a[id] || (entry->partner && in_b[entry->partner->id]));
    }
    EACH (input, p->a.model->graph->inputs) {
        Entry *entry = entry_of(&p->a, *input);
        const Held *held = held_by(&p->a, *input);
        if (!entry->varies || !holds_tensor(held) || !dtype_is_integer(held->traits.dtype))
            continue;
        Interval elements = view_interval(&held->value.view);
        entry->is_mask = (in_a[(*input)->id] || (entry->partner && in_b[entry->partner->id]) ||
                          is_called_mask((*input)->name)) &&
                         held->value.view.shape.rank > 0 && elements.lowest >= 0 &&
                         elements.highest <= 1 && !entries_indexed_by(p, *input);
    }
    arena_free(&scratch);
}

static Dependence of_input(const Pairer *p, const Value *a)
{
    const Held *held = held_by(&p->a, a);
    if (!entry_of(&p->a, a)->varies || !held)
        return DEPENDS_ON_NOTHING;
    return entry_of(&p->a, a)->is_mask || held->traits.dtype == DTYPE_BOOL ? DEPENDS_ON_TRUTHS
                                                                           : DEPENDS_ON_NUMBERS;
}

static void spread(const Pairer *p, Side *side)
{
    EACH (input, side->model->graph->inputs) {
        Entry *entry = entry_of(side, *input);
        const Value *a = value_in_a(side, *input);
        entry->depends = a ? of_input(p, a) : DEPENDS_ON_NOTHING;
    }
    EACH (node, side->model->graph->nodes) {
        const Arg *only_type = node_type_operand(*node);
        Dependence strongest = DEPENDS_ON_NOTHING;
        EACH_USE (use, *node) {
            Dependence most =
                only_type && use == &only_type->value ? DEPENDS_ON_SIZES : DEPENDS_ON_NUMBERS;
            strongest = MAX(strongest, MIN(entry_of(side, *use)->depends, most));
        }
        EACH_RESULT (result, *node)
            entry_of(side, result)->depends =
                side_invents(side, result) ? DEPENDS_ON_NUMBERS : strongest;
    }
}

static void find_gates(Side *a)
{
    EACH (node, a->model->graph->nodes) {
        const Value *result = node_result(*node);
        const Held *held = result ? held_by(a, result) : NULL;
        if (!holds_tensor(held) || entry_of(a, result)->depends != DEPENDS_ON_SIZES)
            continue;
        bool compares = held->traits.dtype == DTYPE_BOOL && elements_in(held) == 1;
        double gate = 0;
        EACH_ARG (arg, *node) {
            const View *view = arg->kind == ARG_VALUE ? constant_view(a, arg->value) : NULL;
            if (arg->kind == ARG_VALUE)
                gate = fmax(gate, (double)entry_of(a, arg->value)->gate);
            if (compares && arg->kind == ARG_INT)
                gate = fmax(gate, (double)arg->integer);
            if (compares && view && shape_count(&view->shape) == 1)
                gate = fmax(gate, view_interval(view).highest);
        }
        entry_of(a, result)->gate = (Dim)fmin(gate, INT32_MAX);
    }
}

void dependence_find(Pairer *p)
{
    find_masks(p);
    spread(p, &p->a);
    spread(p, &p->b);
    find_gates(&p->a);
}
