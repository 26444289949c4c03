// The vertices without a partner, in connected groups: each is one addition, removal or rewrite.
// A group ends at a value that is known to have a counterpart, so rewrites that touch stay apart.
// Nor are they joined by an operand that they merely share, as every layer does the mask.
#include "ir/base/sets.h"
#include "ir/diff/differ.h"
#include "ir/walk.h"

// A fused projection has three or four parts, and a modulation six. More are layers or experts.
enum { MOST_SHARERS = 8 };

// The most values with a counterpart that lie on a path from an input to a vertex, and from it to
// an output. Where such a value lies between two vertices, the later has more before and fewer
// after.
typedef struct Depth {
    size_t before, after;
} Depth;

typedef struct Grouper {
    Differ *d;
    Sets groups;   // of vertex indices
    Depth *depths; // by vertex index. One that has joined its readers' group has theirs.
} Grouper;

static void unite(const Grouper *g, const Vertex *a, const Vertex *b)
{
    sets_unite(g->groups, a->index, b->index);
}

static bool is_widely_read(const Edge *edge)
{
    size_t readers = 0;
    for (const Edge *use = edge->source->uses; use && readers <= MOST_SHARERS; use = use->next_use)
        readers++;
    return readers > MOST_SHARERS;
}

// Whether the edge's value stands for another already, and may do so for one in every layer.
static bool is_taken(const Grouper *g, const Edge *edge)
{
    return counterpart_of(g->d, edge->source, edge->value) && is_widely_read(edge);
}

// What partners read in the same place corresponds.
static void link_by_readers(const Grouper *g)
{
    EACH (reader, g->d->a.vertices)
        EACH (edge, (*reader)->operands) {
            const Edge *other = is_grouped(edge->source) ? facing_edge(edge) : NULL;
            if (!other || !is_grouped(other->source) || is_taken(g, edge) || is_taken(g, other) ||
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

static bool is_inside(const Grouper *g, const Edge *edge)
{
    return is_grouped(edge->user) && is_grouped(edge->source) &&
           !counterpart_of(g->d, edge->source, edge->value);
}

static void measure_depths(const Grouper *g, const Outline *outline)
{
    for (size_t i = outline->vertices.count; i-- > 0;)
        EACH_READER (use, outline->vertices.items[i]) {
            size_t *after = &g->depths[use->source->index].after;
            *after = MAX(*after, g->depths[use->user->index].after + !is_inside(g, use));
        }
    EACH (vertex, outline->vertices)
        EACH (edge, (*vertex)->operands)
            if (edge->source->kind == VERTEX_NODE) {
                size_t *before = &g->depths[(*vertex)->index].before;
                *before = MAX(*before, g->depths[edge->source->index].before + !is_inside(g, edge));
            }
}

static bool comes_before(Depth early, Depth late)
{
    return early.before < late.before && early.after > late.after;
}

// A vertex joins the groups that read it, if they are a few that lie side by side. If they are
// many, or one leads to another, it is an operand that they share.
static void link_to_readers(const Grouper *g, const Vertex *vertex)
{
    const Vertex *sharers[MOST_SHARERS];
    size_t count = 0;
    EACH_READER (use, vertex) {
        size_t group = sets_root(g->groups, use->user->index);
        bool is_new = is_inside(g, use) && group != sets_root(g->groups, vertex->index);
        for (size_t i = 0; is_new && i < count; i++)
            is_new = group != sets_root(g->groups, sharers[i]->index);
        if (!is_new)
            continue;
        if (count == MOST_SHARERS)
            return;
        Depth own = g->depths[use->user->index];
        for (size_t i = 0; i < count; i++) {
            Depth other = g->depths[sharers[i]->index];
            if (comes_before(own, other) || comes_before(other, own))
                return;
        }
        sharers[count++] = use->user;
    }
    for (size_t i = 0; i < count; i++)
        unite(g, vertex, sharers[i]);
    if (count)
        g->depths[vertex->index] = g->depths[sharers[0]->index];
}

// Readers go first, so that each vertex finds their groups made. A graph is always one piece.
static void link_neighbours(const Grouper *g, const Outline *outline)
{
    measure_depths(g, outline);
    EACH (vertex, outline->vertices)
        EACH (edge, (*vertex)->operands)
            if (!edge->value && is_inside(g, edge))
                unite(g, *vertex, edge->source);
    for (size_t i = outline->vertices.count; i-- > 0;)
        if (is_grouped(outline->vertices.items[i]))
            link_to_readers(g, outline->vertices.items[i]);
}

static bool has_rewrite(const Outline *outline)
{
    EACH (vertex, outline->vertices)
        if (is_grouped(*vertex))
            return true;
    return false;
}

static ChangeKind kind_of_group(const Change *change)
{
    const Nodes *a = &change->a.nodes, *b = &change->b.nodes;
    if (a->count == 1 && b->count == 1 && !same(a->items[0]->op, b->items[0]->op))
        return CHANGE_OPERATOR;
    return !a->count == !b->count ? CHANGE_REWRITE : a->count ? CHANGE_REMOVED : CHANGE_ADDED;
}

static void add_to_group(Differ *d, Edit **group, const Vertex *vertex)
{
    if (!*group)
        *group = add_edit(d, CHANGE_REWRITE, FORM_NODES, vertex, NULL);
    else
        edit_include(d, *group, vertex);
    if (vertex->kind == VERTEX_GRAPH && vertex->node) {
        (*group)->change.kind = CHANGE_FUNCTION;
        (*group)->change.form = is_in_a(d, vertex) ? FORM_REMOVED : FORM_ADDED;
        (*group)->change.subject = vertex->node->op;
    }
}

void find_rewrites(Differ *d)
{
    size_t count = vertex_count(d);
    Grouper g = {d, sets_new(&d->scratch, count)};
    if (has_rewrite(&d->a) || has_rewrite(&d->b)) {
        g.depths = NEW_ARRAY(&d->scratch, Depth, count);
        link_by_readers(&g);
        link_by_keys(&g);
        link_neighbours(&g, &d->a);
        link_neighbours(&g, &d->b);
    }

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
