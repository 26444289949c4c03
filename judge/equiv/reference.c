// Running A, and finding its values again: by how they are derived, or by their size and place.
#include "ir/diff/digest.h"

#include "judge/equiv/pairer.h"
#include "runtime/inputs.h"

static double total_of(Side *a, const Value *value)
{
    Eval e = frame_eval(&a->exact);
    Expr *total = expr_reduce(&e.record, FN_ADD, frame_tensor(&a->exact, &e, value)->value, ~0U);
    double sum = record_compute(&e.record, &total, 1) ? record_element(&e.record, total, 0) : NAN;
    record_free(&e.record);
    return sum;
}

static void list_value(Pairer *p, const Value *value)
{
    const Held *held = held_by(&p->a, value);
    if (!holds_tensor(held))
        return;
    Entry *entry = entry_of(&p->a, value);
    Sketch sketch = sketch_of(&held->value.view);
    entry->sketch = arena_copy(&p->arena, &sketch, sizeof sketch);
    entry->total = sketch.is_float && entry->varies ? total_of(&p->a, value) : 0;
    PUSH(&p->arena, p->by_size, ((Listing){sketch.count, place_of(&p->a, value), value}));
}

// The rest of the graph can then still be compared, if B has the same node.
static void invent(Pairer *p, const Value *value)
{
    const Type *type = &value->type;
    if (!dtype_is_real(type->dtype) || !shape_is_static(&type->shape) ||
        !shape_validate(&type->shape, &(Error){0}) ||
        shape_count(&type->shape) > MAX_GENERATED_ELEMENTS)
        return;
    const Data *data = data_random(&p->arena, type->dtype, &type->shape, value->id, 0);
    frame_bind(&p->a.exact, value, &data->view, type->dtype);
    Entry *entry = entry_of(&p->a, value);
    entry->blocked = NULL;
    entry->invented = entry->varies = true;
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
static bool always_hands_on(const Pairer *p, const Value *value)
{
    const Node *node = value->producer;
    bool is_open = p->task->has_open_sizes;
    EACH_ARG (arg, node)
        if (arg != node->args.items &&
            (arg->kind == ARG_VALUE ? is_open || entry_of(&p->a, arg->value)->varies
                                    : is_open && arg->kind == ARG_INT))
            return false;
    return operand_at(node, 0) &&
           hold_the_same(held_by(&p->a, operand_at(node, 0)), held_by(&p->a, value));
}

static uint64_t identity_of(const Pairer *p, const Value *value, uint64_t derivation)
{
    const Node *node = value->producer;
    if (always_hands_on(p, value))
        return entry_of(&p->a, operand_at(node, 0))->identity;
    return node_is_repeatable(node) ? derivation : digest_mix(derivation, value->id);
}

// Backwards, so that the first of several twins is at their head.
static void index_derivations(Pairer *p)
{
    const Nodes *nodes = &p->a.model->graph->nodes;
    for (size_t i = nodes->count; i-- > 0;) {
        uint64_t derivation = side_derivation(&p->a, nodes->items[i]);
        for (size_t position = 0; position < nodes->items[i]->outputs.count; position++) {
            const Value *value = nodes->items[i]->outputs.items[position];
            if (!value || !entry_of(&p->a, value)->identity)
                continue;
            const Value **first =
                value_by_digest(p, &p->by_derivation, digest_mix(derivation, position));
            entry_of(&p->a, value)->twin = *first;
            *first = value;
        }
    }
}

static void run_node(Pairer *p, const Node *node)
{
    bool computed = side_execute(&p->a, node, &p->result->arena);
    uint64_t derivation = side_derivation(&p->a, node);
    for (size_t position = 0; position < node->outputs.count; position++) {
        const Value *value = node->outputs.items[position];
        if (!value)
            continue;
        if (!computed && !entry_of(&p->a, value)->invalid)
            invent(p, value);
        entry_of(&p->a, value)->identity = identity_of(p, value, digest_mix(derivation, position));
        list_value(p, value);
        p->a_has_failed |=
            entry_of(&p->a, value)->invalid || !(entry_of(&p->a, value)->total < INFINITY);
    }
}

static int compare_listings(const void *first, const void *second)
{
    const Listing *a = first, *b = second;
    return a->count != b->count   ? ORDER_OF(a->count, b->count)
           : a->place != b->place ? ORDER_OF(a->place, b->place)
                                  : ORDER_OF(a->value->id, b->value->id);
}

void reference_run(Pairer *p)
{
    const Graph *graph = p->a.model->graph;
    EACH_VALUE (value, graph)
        if (!value->producer)
            list_value(p, value);
    EACH (node, graph->nodes)
        if (side_needs(&p->a, *node))
            run_node(p, *node);
    index_derivations(p);
    SORT(p->by_size, compare_listings);
}

// Where the listings of a greater count, or of that count and a greater place, start.
static size_t first_past(const Pairer *p, int64_t count, size_t place)
{
    size_t low = 0, high = p->by_size.count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        const Listing *listing = &p->by_size.items[middle];
        if (listing->count < count || (listing->count == count && listing->place <= place))
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

Listings reference_around(const Pairer *p, int64_t count, size_t place, size_t before, size_t after)
{
    size_t middle = first_past(p, count, place);
    before = MIN(before, middle - first_past(p, count - 1, SIZE_MAX));
    after = MIN(after, first_past(p, count, SIZE_MAX) - middle);
    return before + after ? (Listings){&p->by_size.items[middle - before], before + after}
                          : (Listings){0};
}
