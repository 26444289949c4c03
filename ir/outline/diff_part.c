// The nodes and values of both models that were asked for go into one set. A change stays if it has
// any of them, on either side, so that one that moved out of a module shows there too.
#include "ir/outline/diff_part.h"

#include "ir/outline/part.h"
#include "ir/walk.h"

typedef struct Chosen {
    Arena arena;
    Map things; // by address
} Chosen;

static bool *mark_of(Chosen *chosen, const void *thing)
{
    return map_get_or_new_at(&chosen->arena, &chosen->things, (uintptr_t)thing, sizeof(bool));
}

// select_scope knows the main graph, and a report may name the module of a node in a function.
static bool choose_scope(Chosen *chosen, const Model *model, const char *glob, Error *error)
{
    bool is_named = false;
    EACH_GRAPH (graph, model)
        EACH (node, graph->nodes)
            if ((*node)->scope && same((*node)->scope->path, glob))
                is_named = *mark_of(chosen, *node) = true;
    const Nodes *nodes = &model->graph->nodes;
    bool *keep = NEW_ARRAY(&chosen->arena, bool, nodes->count);
    if (!select_scope(model, glob, keep, error))
        return is_named;
    for (size_t i = 0; i < nodes->count; i++) {
        if (!keep[i])
            continue;
        *mark_of(chosen, nodes->items[i]) = true;
        EACH_INNER_VALUE (value, nodes->items[i])
            *mark_of(chosen, value) = true;
    }
    return true;
}

static bool is_called(const Value *value, const char *name)
{
    return same(value->name, name) || same(value->label, name);
}

static bool choose_value(Chosen *chosen, const Model *model, const char *name, Error *error)
{
    bool found = false;
    name += name[0] == '%';
    EACH_GRAPH (graph, model) {
        EACH_VALUE (value, graph)
            if (is_called(value, name))
                found = *mark_of(chosen, value) = true;
        EACH (node, graph->nodes)
            EACH_OPERAND (operand, *node)
                if (is_called(operand, name))
                    *mark_of(chosen, *node) = true;
    }
    return found || FAIL(error, "neither graph has a value with the name or label '%s'", name);
}

static bool has_chosen_node(Chosen *chosen, const Nodes *nodes)
{
    EACH (node, *nodes) {
        if (*mark_of(chosen, *node))
            return true;
        EACH_RESULT (result, *node)
            if (*mark_of(chosen, result))
                return true;
    }
    return false;
}

static bool is_side_chosen(Chosen *chosen, const ChangeSide *side)
{
    EACH (value, side->values)
        if (*mark_of(chosen, *value))
            return true;
    return has_chosen_node(chosen, &side->nodes) || has_chosen_node(chosen, &side->readers);
}

// An opset is of every part.
static bool is_chosen(Chosen *chosen, const Change *change)
{
    return change->kind == CHANGE_OPSET || change->kind == CHANGE_DIALECT ||
           *mark_of(chosen, change->site) || is_side_chosen(chosen, &change->a) ||
           is_side_chosen(chosen, &change->b);
}

typedef bool Choose(Chosen *chosen, const Model *model, const char *word, Error *error);

static void choose_each(Chosen *chosen, const GraphDiff *diff, PartNames words, Choose *choose,
                        Error *error)
{
    EACH (word, words) {
        Error failure = {0};
        bool is_in_a = choose(chosen, diff->a, *word, &failure);
        if (!choose(chosen, diff->b, *word, &(Error){0}) && !is_in_a)
            error_set(error, "%s", failure.text);
    }
}

bool diff_keep_part(GraphDiff *diff, DiffPart part, Error *error)
{
    if (!part.scopes.count && !part.values.count)
        return true;
    Chosen chosen = {0};
    choose_each(&chosen, diff, part.scopes, choose_scope, error);
    choose_each(&chosen, diff, part.values, choose_value, error);
    bool *keep = NEW_ARRAY(&chosen.arena, bool, diff->changes.count);
    for (size_t i = 0; i < diff->changes.count; i++)
        keep[i] = is_chosen(&chosen, &diff->changes.items[i]);
    diff_narrow(diff, keep);
    arena_free(&chosen.arena);
    return !error->failed;
}
