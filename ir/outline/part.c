// Choosing nodes, by module or by distance from a value, and making a model of them. What they read
// from the rest becomes an input, and what the rest reads of theirs becomes an output. The part
// borrows its nodes and values from the whole, which it leaves as it is.
#include "ir/outline/part.h"

#include "ir/ancestry.h"
#include "ir/autodeploy/autodeploy.h"
#include "ir/functions.h"
#include "ir/walk.h"

#include <fnmatch.h>

#define PART_OF "part of "

enum { MAX_COMPARED = 128 };

// The name that is fewest edits from what was asked for.
typedef struct Suggestion {
    const char *asked, *best;
    size_t edits;
} Suggestion;

// Leaving off the start of a name costs nothing, since users give the end of a path.
static void consider(Suggestion *s, const char *name)
{
    size_t row[MAX_COMPARED + 1], length = MIN(strlen(s->asked), MAX_COMPARED);
    for (size_t j = 0; j <= length; j++)
        row[j] = j;
    for (const char *c = name; *c; c++)
        for (size_t j = 1, diagonal = 0; j <= length; j++) {
            size_t replaced = diagonal + (*c != s->asked[j - 1]);
            diagonal = row[j];
            row[j] = MIN(replaced, MIN(row[j], row[j - 1]) + 1);
        }
    if (name[0] && (!s->best || row[length] < s->edits))
        *s = (Suggestion){s->asked, name, row[length]};
}

typedef struct ScopeSearch {
    const char *patterns[4];
    Suggestion near;
    const Scope *last;
    bool last_matches, matches;
} ScopeSearch;

static void match_scope(ScopeSearch *s, const Scope *scope)
{
    if (scope && scope != s->last) {
        s->last = scope;
        s->last_matches = false;
        for (size_t i = 0; i < COUNT_OF(s->patterns); i++)
            s->last_matches |= fnmatch(s->patterns[i], scope->path, 0) == 0;
        consider(&s->near, scope->path);
    }
    s->matches |= scope && s->last_matches;
}

// AutoDeploy starts a node's name with its module's path, with underscores for the dots.
static bool select_by_name(const Model *model, const char *glob, bool *keep, Error *error)
{
    Arena scratch = {0};
    char *anywhere = arena_format(&scratch, "*_%s_*", glob);
    for (char *c = anywhere; *c; c++)
        *c = (char)(*c == '.' ? '_' : *c);
    const Nodes *nodes = &model->graph->nodes;
    bool found = false;
    for (size_t i = 0; i < nodes->count; i++) {
        const Value *result = node_result(nodes->items[i]);
        if (result && fnmatch(anywhere, arena_format(&scratch, "_%s", result->name), 0) == 0)
            keep[i] = found = true;
    }
    arena_free(&scratch);
    return found || FAIL(error, "%s: no node's name has the module '%s' in it; cut with --around",
                         model->path, glob);
}

bool select_scope(const Model *model, const char *glob, bool *keep, Error *error)
{
    if (model_is_from_autodeploy(model))
        return select_by_name(model, glob, keep, error);
    Arena scratch = {0};
    ScopeSearch s = {{glob, arena_format(&scratch, "%s.*", glob),
                      arena_format(&scratch, "*.%s", glob), arena_format(&scratch, "*.%s.*", glob)},
                     {glob}};
    const Nodes *nodes = &model->graph->nodes;
    size_t unscoped = FAR; // where the nodes since the last match start, if none has a module
    bool found = false;
    for (size_t i = 0; i < nodes->count; i++) {
        s.matches = false;
        match_scope(&s, nodes->items[i]->scope);
        EACH_INNER_VALUE (value, nodes->items[i])
            match_scope(&s, value->producer ? value->producer->scope : NULL);
        // An exporter's own nodes have no module, and belong with those on both sides of them.
        for (size_t j = MIN(unscoped, i); s.matches && j <= i; j++)
            keep[j] = found = true;
        unscoped = s.matches ? i + 1 : nodes->items[i]->scope ? FAR : unscoped;
    }
    arena_free(&scratch);
    if (!found && !s.near.best)
        return FAIL(error,
                    "%s: its nodes do not say which modules they are from; cut with --around",
                    model->path);
    return found ||
           FAIL(error, "%s: no module matches '%s'; the nearest is '%s', and --summary lists them",
                model->path, glob, s.near.best);
}

typedef struct ValueSearch {
    Suggestion near;
    const Value *found;
    size_t found_at; // the node that gives it or has it in a region, or FAR
} ValueSearch;

// A source name goes before a label, since reports give names.
static void match_value(ValueSearch *s, const Value *value, size_t place)
{
    const char *asked = s->near.asked;
    bool as_label = same(value->label, asked + (asked[0] == '%'));
    if (s->found ? same(value->name, asked) && !same(s->found->name, asked)
                 : as_label || same(value->name, asked)) {
        s->found = value;
        s->found_at = place;
    }
    if (!s->found) {
        consider(&s->near, value->label);
        consider(&s->near, value->name);
    }
}

static ValueSearch find_value(const Graph *graph, const char *name)
{
    ValueSearch s = {{name}};
    EACH_VALUE (value, (&(Graph){.inputs = graph->inputs, .weights = graph->weights}))
        match_value(&s, value, FAR);
    for (size_t place = 0; place < graph->nodes.count; place++) {
        EACH_RESULT (result, graph->nodes.items[place])
            match_value(&s, result, place);
        EACH_INNER_VALUE (value, graph->nodes.items[place])
            match_value(&s, value, place);
    }
    return s;
}

static void spread(const Model *model, const ValueSearch *start, bool downstream, size_t *hops)
{
    Arena scratch = {0};
    size_t *onward =
        NEW_ARRAY(&scratch, size_t, model->value_count); // to the nodes that each leads to
    for (size_t id = 0; id < model->value_count; id++)
        onward[id] = id == start->found->id ? 1 : FAR;
    const Nodes *nodes = &model->graph->nodes;
    for (size_t i = 0; i < nodes->count; i++) {
        size_t place = downstream ? i : nodes->count - 1 - i;
        size_t own = place == start->found_at ? 0 : FAR;
        Values operands = node_operands(&scratch, nodes->items[place]),
               results = nodes->items[place]->outputs;
        EACH (value, downstream ? operands : results)
            own = *value ? MIN(own, onward[(*value)->id]) : own;
        EACH (value, downstream ? results : operands)
            if (*value && own != FAR)
                onward[(*value)->id] = MIN(onward[(*value)->id], own + 1);
        hops[place] = MIN(hops[place], own);
    }
    arena_free(&scratch);
}

bool measure_from_value(const Model *model, const char *value, size_t *hops, Error *error)
{
    ValueSearch start = find_value(model->graph, value);
    if (!start.found)
        return FAIL(error, "%s: the main graph has no value '%s'; the nearest is '%s'", model->path,
                    value, start.near.best ? start.near.best : "");
    spread(model, &start, true, hops);
    spread(model, &start, false, hops);
    return true;
}

static void add_marked(Arena *arena, Values *to, const Values *from, const bool *marks)
{
    EACH (value, *from)
        if (*value && marks[(*value)->id])
            PUSH(arena, *to, *value);
}

static Graph *cut_graph(Arena *arena, const Model *model, const bool *keep)
{
    const Graph *whole = model->graph;
    bool *inside = NEW_ARRAY(arena, bool, model->value_count),
         *outside = NEW_ARRAY(arena, bool, model->value_count);
    for (size_t i = 0; i < whole->nodes.count; i++)
        node_mark_uses(whole->nodes.items[i], keep[i] ? inside : outside);
    values_mark(&whole->outputs, outside);

    Graph *part = NEW(arena, Graph);
    part->name = starts_with(whole->name, PART_OF) ? whole->name
                                                   : arena_format(arena, PART_OF "%s", whole->name);
    add_marked(arena, &part->inputs, &whole->inputs, inside);
    add_marked(arena, &part->weights, &whole->weights, inside);
    for (size_t i = 0; i < whole->nodes.count; i++) {
        Node *node = whole->nodes.items[i];
        // A Constant is a weight in all but form.
        if (keep[i] || (same(node->op, "onnx.Constant") && node_has_marked_result(node, inside)))
            PUSH(arena, part->nodes, node);
        else
            add_marked(arena, &part->inputs, &node->outputs, inside);
        if (keep[i])
            add_marked(arena, &part->outputs, &node->outputs, outside);
    }
    return part;
}

Model model_part(Arena *arena, const Model *model, const bool *keep)
{
    Model part = *model;
    part.graph = cut_graph(arena, model, keep);
    part.functions = functions_reached(arena, model, part.graph);
    part.signature.clauses.count = part.signature.writes = 0; // those are of the whole
    return part;
}
