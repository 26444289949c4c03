// Running A, and finding its values again: by how they are derived, or by their size and place.
#include "ir/diff/digest.h"

#include "judge/equiv/pairing.h"
#include "runtime/inputs.h"

static double total_of(Side *a, const Value *value)
{
    Eval e = frame_eval(&a->exact);
    Expr *total = expr_reduce(&e.record, FN_ADD, frame_tensor(&a->exact, &e, value)->value, ~0U);
    double sum = record_compute(&e.record, &total, 1) ? record_element(&e.record, total, 0) : NAN;
    record_free(&e.record);
    return sum;
}

static Values *values_of_size(Pairing *p, int64_t count)
{
    return map_get_or_new_at(&p->arena, &p->by_size, (uint64_t)count, sizeof(Values));
}

static void list_value(Pairing *p, const Value *value)
{
    const Held *held = held_by(&p->a, value);
    if (!holds_tensor(held))
        return;
    ValueState *state = state_of(&p->a, value);
    Sketch sketch = sketch_of(&held->value.view);
    state->sketch = arena_copy(&p->arena, &sketch, sizeof sketch);
    state->total = sketch.is_float && state->varies ? total_of(&p->a, value) : 0;
    Values *alike = values_of_size(p, sketch.count);
    PUSH(&p->arena, *alike, (Value *)value);
}

// The rest of the graph can then still be compared, if B has the same node.
static void invent(Pairing *p, const Value *value)
{
    const Type *type = &value->type;
    if (!dtype_is_real(type->dtype) || !shape_is_static(&type->shape) ||
        !shape_validate(&type->shape, &(Error){0}) ||
        shape_count(&type->shape) > MAX_GENERATED_ELEMENTS)
        return;
    const Data *data = data_random(&p->arena, type->dtype, &type->shape, value->id, 0);
    frame_bind(&p->a.exact, value, &data->view, type->dtype);
    ValueState *state = state_of(&p->a, value);
    state->blocked = NULL;
    state->invented = state->varies = true;
}

static bool hold_the_same(const Held *x, const Held *y)
{
    if (!holds_tensor(x) || !holds_tensor(y))
        return false;
    const View *a = &x->value.view, *b = &y->value.view;
    return a->base == b->base && a->offset == b->offset && x->traits.dtype == y->traits.dtype &&
           shapes_equal(&a->shape, &b->shape) &&
           memcmp(a->strides, b->strides, (size_t)a->shape.rank * sizeof *a->strides) == 0;
}

// A slice that takes everything, or a dropout that is switched off, may not on other inputs.
static bool always_hands_on(const Pairing *p, const Value *value)
{
    const Node *node = value->producer;
    bool is_open = p->task->has_open_sizes;
    EACH_ARG (arg, node)
        if (arg != node->args.items &&
            (arg->kind == ARG_VALUE ? is_open || state_of(&p->a, arg->value)->varies
                                    : is_open && arg->kind == ARG_INT))
            return false;
    return operand_at(node, 0) &&
           hold_the_same(held_by(&p->a, operand_at(node, 0)), held_by(&p->a, value));
}

static uint64_t identity_of(const Pairing *p, const Value *value, uint64_t derivation)
{
    const Node *node = value->producer;
    if (always_hands_on(p, value))
        return state_of(&p->a, operand_at(node, 0))->identity;
    return node_is_repeatable(node) ? derivation : digest_mix(derivation, value->id);
}

// Backwards, so that the first of several twins is at their head.
static void index_derivations(Pairing *p)
{
    const Nodes *nodes = &p->a.model->graph->nodes;
    for (size_t i = nodes->count; i-- > 0;) {
        uint64_t derivation = side_derivation(&p->a, nodes->items[i], 0);
        for (size_t position = 0; position < nodes->items[i]->outputs.count; position++) {
            const Value *value = nodes->items[i]->outputs.items[position];
            if (!value || !state_of(&p->a, value)->identity)
                continue;
            const Value **first =
                value_by_digest(p, &p->by_derivation, digest_mix(derivation, position));
            state_of(&p->a, value)->twin = *first;
            *first = value;
        }
    }
}

static void run_node(Pairing *p, const Node *node)
{
    bool computed = side_execute(&p->a, node, &p->result->arena);
    uint64_t derivation = side_derivation(&p->a, node, 0);
    for (size_t position = 0; position < node->outputs.count; position++) {
        const Value *value = node->outputs.items[position];
        if (!value)
            continue;
        if (!computed && !state_of(&p->a, value)->invalid)
            invent(p, value);
        state_of(&p->a, value)->identity = identity_of(p, value, digest_mix(derivation, position));
        list_value(p, value);
        p->a_has_failed |=
            state_of(&p->a, value)->invalid || !(state_of(&p->a, value)->total < INFINITY);
    }
}

void reference_run(Pairing *p)
{
    const Graph *graph = p->a.model->graph;
    EACH_VALUE (value, graph)
        if (!value->producer)
            list_value(p, value);
    EACH (node, graph->nodes)
        if (side_needs(&p->a, *node))
            run_node(p, *node);
    index_derivations(p);
}

Values reference_around(Pairing *p, int64_t count, size_t place, size_t before, size_t after)
{
    const Values *all = values_of_size(p, count);
    size_t past = 0; // the first whose place is greater
    for (size_t end = all->count; past < end;) {
        size_t middle = past + (end - past) / 2;
        if (place_of(&p->a, all->items[middle]) <= place)
            past = middle + 1;
        else
            end = middle;
    }
    before = MIN(before, past);
    return all->count ? (Values){all->items + past - before, before + MIN(after, all->count - past)}
                      : *all;
}
