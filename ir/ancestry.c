// A breadth-first search back through operands. Each search has a number of its own, with which it
// marks what it finds, so no table need be cleared between two.
#include "ir/ancestry.h"

#include "ir/walk.h"

typedef struct Member {
    size_t place;
    Value *value;
} Member;

Tracer tracer_for(Arena *arena, const Model *model)
{
    Tracer tracer = {NEW_ARRAY(arena, size_t, model->value_count),
                     NEW_ARRAY(arena, unsigned, model->value_count)};
    for (size_t i = 0; i < model->graph->nodes.count; i++)
        EACH_RESULT (result, model->graph->nodes.items[i])
            tracer.places[result->id] = i + 1;
    return tracer;
}

static int compare_members(const void *first, const void *second)
{
    const Member *a = first, *b = second;
    return a->place != b->place ? ORDER_OF(a->place, b->place)
                                : ORDER_OF(a->value->id, b->value->id);
}

Ancestry tracer_find(Tracer *tracer, Arena *arena, const Value *value, StopsAt stops_at,
                     void *context)
{
    VEC(Member) members = {0};
    tracer->searches++;
    PUSH(arena, members, ((Member){tracer->places[value->id], (Value *)value}));
    for (size_t i = 0; i < members.count && members.items[i].value->producer; i++)
        EACH_OPERAND (operand, members.items[i].value->producer) {
            size_t id = operand->id;
            if (!tracer->places[id] || tracer->visits[id] == tracer->searches ||
                stops_at(context, operand))
                continue;
            tracer->visits[id] = tracer->searches;
            PUSH(arena, members, ((Member){tracer->places[id], operand}));
        }
    SORT(members, compare_members);
    Ancestry found = {0};
    EACH (member, members) {
        Node *node = member->value->producer;
        PUSH(arena, found.values, member->value);
        if (node && (!found.nodes.count || found.nodes.items[found.nodes.count - 1] != node))
            PUSH(arena, found.nodes, node);
    }
    return found;
}

Values node_operands(Arena *arena, const Node *node)
{
    Values operands = {0};
    EACH_OPERAND (operand, node)
        PUSH(arena, operands, operand);
    return operands;
}

bool values_include(const Values *values, const Value *value)
{
    EACH (each, *values)
        if (*each == value)
            return true;
    return false;
}
