// What each value depends on, and which inputs are masks. The trials need both: what follows from
// sizes alone is tried with other sizes, and a mask is given padding and not any integers.

#include "judge/equiv/trial.h"

#include <fnmatch.h>

// By value id: those that lead to a softmax as a mask would.
static const bool *marks_of_masks(Arena *arena, const Model *model)
{
    bool *marks = NEW_ARRAY(arena, bool, model->value_count);
    for (size_t i = model->graph->nodes.count; i-- > 0;) {
        const Node *node = model->graph->nodes.items[i];
        if (node_has_softmax(node) ||
            (node_has_marked_result(node, marks) && node_passes_on_mask(node)))
            node_mark_uses(node, marks);
    }
    return marks;
}

// One of integers must be an input, as others may be zeros and ones by chance.
static void find_masks(Pairing *p)
{
    const bool *in_a = marks_of_masks(&p->arena, p->a.model),
               *in_b = marks_of_masks(&p->arena, p->b.model);
    EACH_VALUE (value, p->a.model->graph) {
        ValueState *state = state_of(&p->a, value);
        const Held *held = held_by(&p->a, value);
        if (!holds_tensor(held))
            continue;
        bool is_marked = in_a[value->id] || (state->partner && in_b[state->partner->id]);
        state->is_mask = is_marked && held->traits.dtype == DTYPE_BOOL;
        if (value->producer || !state->varies || !dtype_is_integer(held->traits.dtype))
            continue;
        // Some masks are for no softmax, such as that of a mean over tokens.
        bool is_called_mask = fnmatch("*[Mm][Aa][Ss][Kk]*", value->name, 0) == 0;
        Interval elements = view_interval(&held->value.view);
        state->is_mask = (is_marked || is_called_mask) && shape_of(held)->rank > 0 &&
                         elements.lowest >= 0 && elements.highest <= 1 &&
                         !entries_indexed_by(p, value);
    }
}

static void spread(const Pairing *p, Side *side)
{
    EACH (input, side->model->graph->inputs) {
        ValueState *state = state_of(side, *input);
        const Value *a = value_in_a(side, *input);
        if (!a || !state_of(&p->a, a)->varies || !held_by(&p->a, a))
            continue;
        bool has_truths =
            state_of(&p->a, a)->is_mask || held_by(&p->a, a)->traits.dtype == DTYPE_BOOL;
        state->depends = has_truths ? DEPENDS_ON_TRUTHS : DEPENDS_ON_NUMBERS;
    }
    EACH (node, side->model->graph->nodes) {
        const Arg *only_type = node_type_operand(*node);
        Dependence strongest = DEPENDS_ON_NOTHING;
        EACH_USE (use, *node) {
            Dependence most =
                only_type && use == &only_type->value ? DEPENDS_ON_SIZES : DEPENDS_ON_NUMBERS;
            strongest = MAX(strongest, MIN(state_of(side, *use)->depends, most));
        }
        EACH_RESULT (result, *node)
            state_of(side, result)->depends =
                side_invents(side, result) ? DEPENDS_ON_NUMBERS : strongest;
    }
}

static void find_gates(Side *a)
{
    EACH (node, a->model->graph->nodes) {
        const Value *result = node_result(*node);
        const Held *held = result ? held_by(a, result) : NULL;
        if (!holds_tensor(held) || state_of(a, result)->depends != DEPENDS_ON_SIZES)
            continue;
        bool compares = held->traits.dtype == DTYPE_BOOL && elements_in(held) == 1;
        double gate = 0;
        EACH_ARG (arg, *node) {
            const View *view = arg->kind == ARG_VALUE ? constant_view(a, arg->value) : NULL;
            if (arg->kind == ARG_VALUE)
                gate = fmax(gate, (double)state_of(a, arg->value)->gate);
            if (compares && arg->kind == ARG_INT)
                gate = fmax(gate, (double)arg->integer);
            if (compares && view && shape_count(&view->shape) == 1)
                gate = fmax(gate, view_interval(view).highest);
        }
        state_of(a, result)->gate = (Dim)fmin(gate, INT32_MAX);
    }
}

void dependence_find(Pairing *p)
{
    find_masks(p);
    spread(p, &p->a);
    spread(p, &p->b);
    find_gates(&p->a);
}
