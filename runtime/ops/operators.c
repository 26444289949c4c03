// Gathers the tables into one index, by each name that a node may have.
#include "runtime/ops/operators.h"

#include "runtime/ops/call.h"

void operators_index(Arena *arena, Map *index)
{
    static const struct {
        const char *prefix;
        const Operator *rows;
    } TABLES[] = {
#define X(prefix, table) {prefix, table},
        OPERATOR_TABLES(X)
#undef X
    };
    for (size_t i = 0; i < COUNT_OF(TABLES); i++)
        for (const Operator *row = TABLES[i].rows; row->names; row++)
            for (const char *name = row->names; *name;) {
                size_t length = strcspn(name, " ");
                const char *op = arena_format(arena, "%s%.*s", TABLES[i].prefix, (int)length, name);
                bool lacks_overload =
                    starts_with(op, "aten.") && !strchr(op + strlen("aten."), '.');
                map_put(arena, index, lacks_overload ? arena_format(arena, "%s.default", op) : op,
                        row);
                name += length + (name[length] == ' ');
            }
}

const Operator *operators_find(const Map *index, const char *op)
{
    const Operator *found = map_get(index, op);
    char functional[OP_CAPACITY];
    return found || !op_functional_form(op, functional) ? found : map_get(index, functional);
}

bool operators_is_unspecified(const Map *index, const Value *value)
{
    const Node *node = value->producer;
    if (!node || node->outputs.count < 2) // a first result is always specified
        return false;
    size_t place = 0;
    while (place < node->outputs.count && node->outputs.items[place] != value)
        place++;
    return call_leaves_unspecified(&(Call){.node = node, .op = operators_find(index, node->op)},
                                   place);
}
