// Where each change lies: the values that it put in place of others, and the node that locates it.
//
// A rewrite's nodes say what it computes, but not which result goes where. That shows only at the
// readers that both sides have, so each of their edges is held against the one that faces it.
#include "ir/diff/differ.h"
#include "ir/diff/match.h"

static size_t times_read(const Edge *edge)
{
    size_t count = 0;
    for (size_t i = 0; i < MIN(edge->user->operands.count, MOST_EDGES); i++)
        count += edge->user->operands.items[i].value == edge->value;
    return count;
}

static void add_replacement(Differ *d, Map *places, Edit *edit, const Edge *a, const Edge *b)
{
    Change *change = &edit->change;
    uint64_t key = digest_mix(digest_mix(edit->serial, a->value->id), b->value->id);
    size_t *after = map_get_or_new_at(&d->scratch, places, key, sizeof *after);
    if (!*after) {
        PUSH(d->arena, change->boundary, ((Replacement){a->value, b->value}));
        *after = change->boundary.count;
    }
    Replacement *found = &change->boundary.items[*after - 1];
    const Nodes *readers = &found->readers;
    found->places += digest_mix(b->user->op, edge_place(b));
    if (times_read(a) > MAX(times_read(b), 1))
        found->partial_reader = b->user->node;
    if (b->user->kind == VERTEX_OUTPUT)
        found->is_output = true;
    else if (!readers->count || readers->items[readers->count - 1] != b->user->node)
        PUSH(d->arena, found->readers, b->user->node);
}

// Each edge of `reader` belongs to the rewrite that it comes from, or else to the reader's own
// rewiring. One between two sides of the same rewrite is taken once, from A's.
static void note_replacements(Differ *d, Map *places, const Vertex *reader)
{
    bool is_old = is_in_a(d, reader);
    Edit *own = d->edit_of[reader->index];
    own = is_old && own && own->change.kind == CHANGE_REWIRED ? own : NULL;
    EACH (edge, reader->operands) {
        Edit *rewrite = rewrite_of(d, edge->source);
        const Edge *other = edge->value && (rewrite || own) ? facing_edge(edge) : NULL;
        if (!other || !other->value)
            continue;
        if (rewrite && (is_old || rewrite != rewrite_of(d, other->source)))
            add_replacement(d, places, rewrite, is_old ? edge : other, is_old ? other : edge);
        if (own && counterpart_of(d, edge->source, edge->value) != other->value)
            add_replacement(d, places, own, edge, other);
    }
}

// A line says more than a module alone.
static int provenance_of(const Node *node)
{
    return !node ? -1 : 2 * (node->line != NULL) + (node->scope != NULL);
}

static void offer_site(Change *change, const Node *node)
{
    if (provenance_of(node) > provenance_of(change->site))
        change->site = node;
}

// B's nodes come first, since a reviewer has the new source open, and of those the last. A pass
// often leaves its own nodes without a place, and a weight has none but its readers'.
static void choose_site(Change *change)
{
    for (int side = 0; side < 2; side++) {
        const Nodes *nodes = side ? &change->a.nodes : &change->b.nodes;
        for (size_t i = nodes->count; i-- > 0;)
            offer_site(change, nodes->items[i]);
    }
    EACH (replacement, change->boundary)
        EACH (reader, replacement->readers)
            offer_site(change, *reader);
}

// An input or a weight is located by its first reader, and an output by its producer.
static void locate_by_neighbours(Change *change, const Vertex *vertex)
{
    const Node *first = vertex->kind == VERTEX_OUTPUT ? vertex->value->producer : NULL;
    EACH_READER (use, vertex) // they run backwards
        if (use->user->kind == VERTEX_NODE &&
            provenance_of(use->user->node) >= provenance_of(first))
            first = use->user->node;
    offer_site(change, first);
}

static void locate_ends(Differ *d, size_t start, size_t end)
{
    for (size_t i = start; i < end; i++)
        if (d->edit_of[i] && vertex_at(d, i)->value && vertex_at(d, i)->kind != VERTEX_NODE)
            locate_by_neighbours(&d->edit_of[i]->change, vertex_at(d, i));
}

// It looks only at the vertices of edits and at their readers, which in a large graph are few.
void find_boundaries(Differ *d)
{
    Map places = {0};
    bool *reads_rewrite = NEW_ARRAY(&d->scratch, bool, vertex_count(d));
    for (size_t i = 0; i < vertex_count(d); i++) {
        const Vertex *vertex = d->edit_of[i] || reads_rewrite[i] ? vertex_at(d, i) : NULL;
        if (vertex && vertex->partner)
            note_replacements(d, &places, vertex);
        else if (vertex)
            EACH_READER (use, vertex)
                reads_rewrite[use->user->index] = true;
    }
    EACH (edit, d->edits)
        choose_site(&(*edit)->change);
    locate_ends(d, d->a.vertices.count, vertex_count(d));
    locate_ends(d, 0, d->a.vertices.count);
}
