// One of the two graphs, with what is known of each of its values. Its exact frame computes in
// double and never rounds. A value that cannot be computed is blocked, and so is all that reads it.
#include "judge/equiv/pairing.h"

static void describe_values(Side *side)
{
    Arena *arena = &side->exact.arena;
    const Graph *graph = side->model->graph;
    size_t count = side->model->value_count;
    bool *live = NEW_ARRAY(arena, bool, count), *varies = NEW_ARRAY(arena, bool, count);
    values_mark(&graph->outputs, live);
    graph_mark_sources(graph, live);
    values_mark(&graph->inputs, varies);
    EACH (node, graph->nodes)
        if (node_has_marked_use(*node, varies))
            values_mark(&(*node)->outputs, varies);
    side->states = NEW_ARRAY(arena, ValueState, count);
    for (size_t id = 0; id < count; id++)
        side->states[id] =
            (ValueState){.live = live[id], .varies = varies[id], .nearest = INFINITY};
    EACH_VALUE (value, graph) {
        map_put(arena, &side->by_name, value->name, value);
        if (value->label)
            map_put(arena, &side->by_label, value->label, value);
        state_of(side, value)->is_outer = true;
    }
}

static bool count_kernel(Meter *meter)
{
    meter->work += WORK_OF_A_KERNEL;
    return true;
}

void side_open(Side *side, Model *model, const Side *reference, const Backend *backend)
{
    *side = (Side){.model = model, .reference = reference};
    Rules rules = {.mode = MODE_BUDGET,
                   .limited_range = true,
                   .doubles_overflow = true,
                   .wide_numbers = model->dialect == DIALECT_FX};
    frame_open(&side->exact, model, backend, rules);
    frame_open(&side->replay, model, backend, rules);
    frame_open(&side->shapes, model, backend, (Rules){.mode = MODE_SHAPES});
    side->exact.drops_noise = true;
    side->meter.may_go_on = count_kernel;
    side->exact.meter = &side->meter;
    side->tracer = tracer_for(&side->exact.arena, model);
    describe_values(side);
}

void side_close(Side *side)
{
    for (size_t id = 0; id < side->model->value_count; id++)
        held_assign(&side->states[id].stand_in, NULL);
    frame_close(&side->shapes);
    frame_close(&side->replay);
    frame_close(&side->exact);
}

void side_hold_weight(Frame *frame, const Value *value)
{
    const View *view = value->data ? &value->data->view : NULL;
    if (view && view->base)
        frame_bind(frame, value, view, view->dtype)->traits.constant = true;
}

bool side_needs(const Side *side, const Node *node)
{
    EACH_RESULT (result, node)
        if (state_of(side, result)->live)
            return true;
    return false;
}

bool side_invents(const Side *side, const Value *value)
{
    const Value *a = value_in_a(side, value);
    return a && state_of(side->reference, a)->invented;
}

static bool has_partner(void *side, const Value *value)
{
    return state_of(side, value)->partner != NULL;
}

Ancestry side_trace(Side *side, Arena *arena, const Value *value)
{
    return tracer_find(&side->tracer, arena, value, has_partner, side);
}

bool side_execute(Side *side, const Node *node, Arena *reasons)
{
    Error error = {0};
    const char *blocked = NULL;
    bool invalid = false;
    EACH_OPERAND (operand, node)
        if (!blocked) {
            blocked = state_of(side, operand)->blocked;
            invalid = state_of(side, operand)->invalid;
        }
    if (!blocked)
        invalid = frame_execute(&side->exact, node, &error) == OUTCOME_INVALID;
    if (error.failed)
        blocked = arena_format(reasons, "%s: %s: %s", after_last(side->model->path, '/'),
                               node_text(reasons, node), error.text);
    EACH_RESULT (result, node) {
        state_of(side, result)->blocked = blocked;
        state_of(side, result)->invalid = invalid;
    }
    return !blocked;
}

const Value *namesake_in_a(const Pairing *p, const Value *b)
{
    const Value *a =
        p->a.model->dialect == p->b.model->dialect ? map_get(&p->a.by_name, b->name) : NULL;
    // No elements would show such a pair to be a mistake, and B would go on from the wrong shape.
    bool is_blind = a && (state_of(&p->a, a)->blocked || state_of(&p->a, a)->invented ||
                          state_of(&p->b, b)->blocked);
    return is_blind && shapes_conflict(&a->type.shape, &b->type.shape) ? NULL : a;
}
