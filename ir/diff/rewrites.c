// The vertices without a partner, in connected groups: each is one addition, removal or rewrite.
// A group ends at a value that is known to have a counterpart, so rewrites that touch stay apart.
#include "ir/base/sets.h"
#include "ir/diff/differ.h"
#include "ir/walk.h"

typedef struct Grouper {
    Differ *d;
    Sets groups; // of vertex indices
} Grouper;

static void unite(const Grouper *g, const Vertex *a, const Vertex *b)
{
    sets_unite(g->groups, a->index, b->index);
}

// An input or an output of a graph that is still there is a change of its own.
static bool is_grouped(const Vertex *vertex)
{
    return !vertex->partner && vertex->kind != VERTEX_WEIGHT &&
           !(vertex->home && vertex->home->partner);
}

// What partners read in the same place corresponds.
static void link_by_readers(const Grouper *g)
{
    EACH (reader, g->d->a.vertices)
        EACH (edge, (*reader)->operands) {
            const Edge *other = is_grouped(edge->source) ? facing_edge(edge) : NULL;
            if (!other || !is_grouped(other->source) ||
                (counterpart_of(g->d, edge->source, edge->value) &&
                 counterpart_of(g->d, other->source, other->value)))
                continue;
            pair_values(g->d, edge->value, other->value);
            unite(g, edge->source, other->source);
        }
}

// For a node that nothing reads: what it reads, in A's terms. Otherwise its result's name.
static const char *link_key(const Grouper *g, const Vertex *node, const Value *result)
{
    Differ *d = g->d;
    if (node->uses)
        return d->names_hold ? arena_format(&d->scratch, "%%%s", result->name) : NULL;
    uint64_t operands = 0;
    EACH (edge, node->operands) {
        const Vertex *source = edge->source;
        operands +=
            digest_mix(edge_place(edge),
                       (source->partner && !is_in_a(d, source) ? source->partner : source)->index);
    }
    return arena_format(&d->scratch, "%llx", (unsigned long long)operands);
}

static void link_by_keys(const Grouper *g)
{
    Differ *d = g->d;
    Map ends = {0};
    for (int side = 0; side < 2; side++)
        EACH (vertex, (side ? &d->b : &d->a)->vertices) {
            if ((*vertex)->partner || (*vertex)->kind != VERTEX_NODE)
                continue;
            EACH_RESULT (result, (*vertex)->node) {
                const char *key = link_key(g, *vertex, result);
                if (!key || counterpart_of(d, *vertex, result))
                    continue;
                const Edge *old = side ? map_get(&ends, key) : NULL;
                if (!side) {
                    Edge end = {.source = *vertex, .value = result};
                    map_put(&d->scratch, &ends, key, arena_copy(&d->scratch, &end, sizeof end));
                } else if (old && !counterpart_of(d, old->source, old->value) &&
                           !types_conflict(&old->value->type, &result->type)) {
                    pair_values(d, old->value, result);
                    unite(g, old->source, *vertex);
                }
            }
        }
}

static void link_neighbours(const Grouper *g, const Outline *outline)
{
    EACH (vertex, outline->vertices)
        EACH (edge, (*vertex)->operands)
            if (is_grouped(*vertex) && is_grouped(edge->source) &&
                !counterpart_of(g->d, edge->source, edge->value))
                unite(g, *vertex, edge->source);
}

static ChangeKind kind_of_group(const Change *change)
{
    const Nodes *a = &change->a.nodes, *b = &change->b.nodes;
    if (a->count == 1 && b->count == 1 && !same(a->items[0]->op, b->items[0]->op))
        return CHANGE_OPERATOR;
    return !a->count == !b->count ? CHANGE_REWRITE : a->count ? CHANGE_REMOVED : CHANGE_ADDED;
}

// Scalars are part of it, so that the one layer with another epsilon is not hidden among the rest.
static uint64_t signature_of(const Differ *d, const Vertex *vertex)
{
    uint64_t signature = digest_mix(vertex->label, is_in_a(d, vertex));
    EACH (edge, vertex->operands) {
        const Data *data = edge->source->data;
        if (data && data_is_readable(data) && shape_count(&data->view.shape) == 1)
            signature = digest_mix(signature, edge->source->label);
    }
    return signature;
}

static void add_to_group(Differ *d, Edit **group, const Vertex *vertex)
{
    if (!*group)
        *group = add_edit(d, CHANGE_REWRITE, FORM_NODES, vertex, NULL);
    else
        edit_include(d, *group, vertex);
    (*group)->signature += signature_of(d, vertex);
    if (vertex->kind == VERTEX_GRAPH && vertex->node) {
        (*group)->change.kind = CHANGE_FUNCTION;
        (*group)->change.form = is_in_a(d, vertex) ? FORM_REMOVED : FORM_ADDED;
        (*group)->change.subject = vertex->node->op;
    }
}

void find_rewrites(Differ *d)
{
    size_t count = d->a.vertices.count + d->b.vertices.count;
    Grouper g = {d, sets_new(&d->scratch, count)};
    link_by_readers(&g);
    link_by_keys(&g);
    link_neighbours(&g, &d->a);
    link_neighbours(&g, &d->b);

    Edit **groups = NEW_ARRAY(&d->scratch, Edit *, count);
    for (int side = 0; side < 2; side++)
        EACH (vertex, (side ? &d->b : &d->a)->vertices) {
            if (is_grouped(*vertex))
                add_to_group(d, &groups[sets_root(g.groups, (*vertex)->index)], *vertex);
            else if (!(*vertex)->partner && (*vertex)->home)
                add_edit(d, (*vertex)->kind == VERTEX_INPUT ? CHANGE_INPUT : CHANGE_OUTPUT,
                         side ? FORM_ADDED : FORM_REMOVED, *vertex, NULL);
        }
    for (size_t i = 0; i < count; i++)
        if (groups[i] && groups[i]->change.form == FORM_NODES)
            groups[i]->change.kind = kind_of_group(&groups[i]->change);
}
