#include "ir/diff/diff.h"

#include "ir/diff/digest.h"

static void add_lone_nodes(GraphDiff *diff, const Graph *graph, Value **partners, ChangeKind kind)
{
    EACH (node, graph->nodes) {
        const Value *result = node_result(*node);
        if (!result || partners[result->id])
            continue;
        Change change = {kind, .first = diff->changes.count, .repeats = 1};
        ChangeSide *side = kind == CHANGE_ADDED ? &change.b : &change.a;
        side->name = result->name;
        PUSH(&diff->arena, side->nodes, *node);
        change.text = arena_format(&diff->arena, "%s %s", (*node)->op, change_kind_name(kind));
        PUSH(&diff->arena, diff->changes, change);
        *(kind == CHANGE_ADDED ? &diff->added : &diff->removed) += 1;
    }
}

void model_diff(const Model *a, const Model *b, GraphDiff *diff)
{
    *diff = (GraphDiff){.a = a, .b = b};
    diff->a_to_b = NEW_ARRAY(&diff->arena, Value *, a->value_count);
    diff->b_to_a = NEW_ARRAY(&diff->arena, Value *, b->value_count);
    Map by_name = {0};
    EACH (node, a->graph->nodes)
        if (node_result(*node))
            map_put(&diff->arena, &by_name, node_result(*node)->name, node_result(*node));
    EACH (node, b->graph->nodes) {
        Value *result = node_result(*node), *old = result ? map_get(&by_name, result->name) : NULL;
        if (old && node_digest(old->producer) == node_digest(*node)) {
            diff->a_to_b[old->id] = result;
            diff->b_to_a[result->id] = old;
        }
    }
    add_lone_nodes(diff, a->graph, diff->a_to_b, CHANGE_REMOVED);
    add_lone_nodes(diff, b->graph, diff->b_to_a, CHANGE_ADDED);
}

void diff_free(GraphDiff *diff)
{
    arena_free(&diff->arena);
}

const char *change_kind_name(ChangeKind kind)
{
#define X(id, name) name,
    static const char *const NAMES[] = {CHANGE_KINDS(X)};
#undef X
    return NAMES[kind];
}

const char *diff_summary(Arena *arena, const GraphDiff *diff)
{
    return diff->changes.count
               ? arena_format(arena, "%zu added; %zu removed", diff->added, diff->removed)
               : "no change";
}
