// Which nodes a replay computes: those that lead to its ends, back to values that have partners and
// that no override reaches.
#include "judge/equiv/pairing.h"

Cone cone_to(Side *side, Arena *arena, const Value *value)
{
    Cone cone = {side_trace(side, arena, value).nodes};
    PUSH(arena, cone.ends, (Value *)value);
    return cone;
}

// A value that has no partner is computed again even if it is unchanged, for its budget.
static bool is_needed(const Side *side, const bool *changed, const Value *value)
{
    return changed[value->id] || (!state_of(side, value)->partner && !side_invents(side, value));
}

// It may do so by chance, as one flag's negation does for another. Giving it that input's elements
// would be no run that a user could make.
static bool stands_for_input(const Side *side, const Overrides *overrides, const Value *value)
{
    const Override *override = override_for(side, overrides, value);
    return override && !override->value->producer;
}

Cone cone_onward(const Side *side, Arena *arena, const Overrides *overrides, Values ends)
{
    Arena scratch = {0};
    const Graph *graph = side->model->graph;
    size_t count = side->model->value_count;
    bool *changed = NEW_ARRAY(&scratch, bool, count), *given = NEW_ARRAY(&scratch, bool, count);
    EACH (input, graph->inputs)
        changed[(*input)->id] = !overrides || override_for(side, overrides, *input);
    EACH (node, graph->nodes) {
        bool is_computed = !overrides || node_has_marked_use(*node, changed);
        EACH_RESULT (result, *node)
            is_computed = is_computed || stands_for_input(side, overrides, result);
        EACH_RESULT (result, *node) {
            given[result->id] = !is_computed && override_for(side, overrides, result);
            changed[result->id] = is_computed || given[result->id];
        }
    }

    bool *needed = NEW_ARRAY(&scratch, bool, count);
    EACH (end, ends)
        needed[(*end)->id] = is_needed(side, changed, *end);
    bool *runs = NEW_ARRAY(&scratch, bool, graph->nodes.count);
    for (size_t i = graph->nodes.count; i-- > 0;) {
        const Node *node = graph->nodes.items[i];
        runs[i] = node_has_marked_result(node, needed) && !node_has_marked_result(node, given);
        if (runs[i])
            EACH_OPERAND (operand, node)
                needed[operand->id] = is_needed(side, changed, operand);
    }
    Cone cone = {.ends = ends};
    for (size_t i = 0; i < graph->nodes.count; i++)
        if (runs[i])
            PUSH(arena, cone.nodes, graph->nodes.items[i]);
    arena_free(&scratch);
    return cone;
}

Cones cones_onward(Pairing *p, Arena *arena, const Overrides *overrides, Pairs ends)
{
    Values in_a = {0}, in_b = {0};
    EACH (end, ends) {
        PUSH(arena, in_a, (Value *)end->a);
        PUSH(arena, in_b, (Value *)end->b);
    }
    return (Cones){cone_onward(&p->a, arena, overrides, in_a),
                   cone_onward(&p->b, arena, overrides, in_b)};
}
