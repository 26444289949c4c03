#include "ir/ancestry.h"

#include <stdlib.h>

typedef struct Member {
    size_t place;
    Value *value;
} Member;

typedef struct Search {
    Tracer *tracer;
    Arena *arena;
    StopsAt stops_at;
    void *context;
    VEC(Member) found;
} Search;

Tracer tracer_for(Arena *arena, const Model *model)
{
    Tracer tracer = {NEW_ARRAY(arena, size_t, model->value_count),
                     NEW_ARRAY(arena, unsigned, model->value_count)};
    for (size_t i = 0; i < model->graph->nodes.count; i++)
        EACH (output, model->graph->nodes.items[i]->outputs)
            if (*output)
                tracer.places[(*output)->id] = i + 1;
    return tracer;
}

static void follow(void *context, Value **use)
{
    Search *search = context;
    Tracer *tracer = search->tracer;
    size_t id = (*use)->id;
    if (!tracer->places[id] || tracer->visits[id] == tracer->searches ||
        search->stops_at(search->context, *use))
        return;
    tracer->visits[id] = tracer->searches;
    PUSH(search->arena, search->found, ((Member){tracer->places[id], *use}));
}

static int compare_members(const void *first, const void *second)
{
    const Member *a = first, *b = second;
    return a->place != b->place ? (a->place > b->place) - (a->place < b->place)
                                : (a->value->id > b->value->id) - (a->value->id < b->value->id);
}

Ancestry tracer_find(Tracer *tracer, Arena *arena, const Value *value, StopsAt stops_at,
                     void *context)
{
    Search search = {tracer, arena, stops_at, context};
    tracer->searches++;
    PUSH(arena, search.found, ((Member){tracer->places[value->id], (Value *)value}));
    for (size_t i = 0; i < search.found.count; i++)
        if (search.found.items[i].value->producer)
            node_each_use(search.found.items[i].value->producer, follow, &search);

    qsort(search.found.items, search.found.count, sizeof(Member), compare_members);
    Ancestry found = {0};
    EACH (member, search.found) {
        Node *node = member->value->producer;
        PUSH(arena, found.values, member->value);
        if (node && (!found.nodes.count || found.nodes.items[found.nodes.count - 1] != node))
            PUSH(arena, found.nodes, node);
    }
    return found;
}

typedef struct Collection {
    Arena *arena;
    Values values;
} Collection;

static void collect(void *context, Value **use)
{
    Collection *collection = context;
    PUSH(collection->arena, collection->values, *use);
}

Values node_operands(Arena *arena, const Node *node)
{
    Collection collection = {arena};
    node_each_use(node, collect, &collection);
    return collection.values;
}

bool values_include(const Values *values, const Value *value)
{
    EACH (each, *values)
        if (*each == value)
            return true;
    return false;
}
