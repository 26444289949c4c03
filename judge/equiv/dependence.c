// What each value depends on, and which inputs are masks.
#include "judge/equiv/habits.h"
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

static bool holds_only_truths(const View *view)
{
    for (int64_t i = 0, count = shape_count(&view->shape); i < count; i++) {
        double element = cell_as_double(view_get(view, i), view->dtype);
        if (element != 0 && element != 1)
            return false;
    }
    return true;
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
        entry->is_mask = (in_a[(*input)->id] || (entry->partner && in_b[entry->partner->id]) ||
                          is_called_mask((*input)->name)) &&
                         held->value.view.shape.rank > 0 && holds_only_truths(&held->value.view) &&
                         !entries_indexed_by(p, *input);
    }
    arena_free(&scratch);
}

typedef struct Strongest {
    const Side *side;
    const Arg *type_operand;
    Dependence depends;
} Strongest;

static void note_operand(void *context, Value **use)
{
    Strongest *strongest = context;
    Dependence depends = entry_of(strongest->side, *use)->depends;
    if (strongest->type_operand && use == &strongest->type_operand->value)
        depends = MIN(depends, DEPENDS_ON_SIZES);
    strongest->depends = MAX(strongest->depends, depends);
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
    const Graph *graph = side->model->graph;
    EACH (input, graph->inputs) {
        Entry *entry = entry_of(side, *input);
        const Value *a = value_in_a(side, *input);
        entry->depends = a ? of_input(p, a) : DEPENDS_ON_NOTHING;
    }
    EACH (node, graph->nodes) {
        Strongest operands = {side, node_type_operand(*node)};
        node_each_use(*node, note_operand, &operands);
        EACH (output, (*node)->outputs) {
            const Value *a = *output ? value_in_a(side, *output) : NULL;
            if (*output)
                entry_of(side, *output)->depends =
                    a && entry_of(&p->a, a)->invented ? DEPENDS_ON_NUMBERS : operands.depends;
        }
    }
}

typedef struct Gate {
    const Side *side;
    bool compares;
    double size;
} Gate;

static void note_gate(void *context, Arg *arg)
{
    Gate *gate = context;
    const View *view = arg->kind == ARG_VALUE ? constant_view(gate->side, arg->value) : NULL;
    if (arg->kind == ARG_VALUE)
        gate->size = fmax(gate->size, (double)entry_of(gate->side, arg->value)->gate);
    if (gate->compares && arg->kind == ARG_INT)
        gate->size = fmax(gate->size, (double)arg->integer);
    if (gate->compares && view && shape_count(&view->shape) == 1)
        gate->size = fmax(gate->size, cell_as_double(view_get(view, 0), view->dtype));
}

static void find_gates(Side *a)
{
    EACH (node, a->model->graph->nodes) {
        const Value *result = node_result(*node);
        const Held *held = result ? held_by(a, result) : NULL;
        if (!holds_tensor(held) || entry_of(a, result)->depends != DEPENDS_ON_SIZES)
            continue;
        Gate gate = {a,
                     held->traits.dtype == DTYPE_BOOL && shape_count(&held->value.view.shape) == 1};
        node_each_arg(*node, note_gate, &gate);
        entry_of(a, result)->gate = (Dim)fmin(gate.size, INT32_MAX);
    }
}

void dependence_find(Pairer *p)
{
    find_masks(p);
    spread(p, &p->a);
    spread(p, &p->b);
    find_gates(&p->a);
}
