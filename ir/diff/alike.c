// Which changes are alike, so that a report may show one for all, and which is the odd one out.
//
// Changes are alike if a reviewer who has read one has read the others: they have one gist, and the
// same operators, arguments, constants, types and wiring, within them and at their boundary, and
// one source line. Names and the elements of learnt weights play no part, nor does the order of
// independent nodes.
//
// Each node of a rewrite has a digest of what it computes. What it reads from outside has no name
// that holds in every layer, so it is known by its role: the nodes of A's side that read it.
#include "ir/diff/differ.h"
#include "ir/walk.h"

typedef struct Digester {
    Differ *d;
    uint64_t *of_vertex; // by index; 0 for one that is in no rewrite
    Map of_value;        // by key_of: a result's digest, or an operand's role
    Map occurrences;     // by edit and digest: how many of its nodes have that
} Digester;

// Exporters number unknown sizes afresh in each layer, so all of those count as one.
static uint64_t type_digest(const Type *type)
{
    uint64_t digest = digest_mix(type->dtype, (uint64_t)type->shape.rank);
    for (int axis = 0; axis < type->shape.rank; axis++) {
        Dim size = type->shape.dims[axis];
        digest = digest_mix(digest, dim_is_known(size) ? (uint64_t)size + 1 : 0);
    }
    return digest;
}

static bool is_setting(const Vertex *vertex)
{
    return vertex->kind == VERTEX_WEIGHT && data_is_setting(vertex->data);
}

// A graph that states only the types at its ends must not have its first and last layers stand out.
static bool is_fully_typed(const Vertex *node)
{
    EACH_RESULT (result, node->node)
        if (!result->type.dtype)
            return false;
    EACH (edge, node->operands)
        if (edge->value && edge->source->kind != VERTEX_WEIGHT && !edge->value->type.dtype)
            return false;
    return true;
}

uint64_t node_signature(const Vertex *node)
{
    uint64_t signature = node->label;
    bool is_typed = is_fully_typed(node);
    EACH_RESULT (result, node->node)
        signature = digest_mix(signature, is_typed ? type_digest(&result->type) : 0);
    EACH (edge, node->operands)
        if (is_setting(edge->source))
            signature += digest_mix(edge_place(edge), edge->source->label);
        else if (edge->value && (is_typed || edge->source->kind == VERTEX_WEIGHT))
            signature += digest_mix(edge_place(edge), type_digest(&edge->value->type));
    return signature;
}

static uint64_t *digest_of(Digester *g, const Edit *edit, const Value *value, bool is_old)
{
    uint64_t key = digest_mix(digest_mix(edit->serial, is_old), value->id);
    return map_get_or_new_at(&g->d->scratch, &g->of_value, key, sizeof(uint64_t));
}

static size_t *occurrences_of(Digester *g, const Edit *edit, uint64_t digest)
{
    return map_get_or_new_at(&g->d->scratch, &g->occurrences, digest_mix(edit->serial, digest),
                             sizeof(size_t));
}

// Whichever layer it is in.
static uint64_t path_digest(const char *path)
{
    uint64_t digest = 0;
    for (size_t length = 0; *path; path += length + (path[length] == '.')) {
        length = strcspn(path, ".");
        for (size_t i = 0; strspn(path, DECIMAL_DIGITS) < length && i < length; i++)
            digest = digest_mix(digest, (uint8_t)path[i]);
    }
    return digest;
}

// What a value is, for want of a role. Only a label that comes of a module is alike in each layer.
static uint64_t origin_of(const Value *value)
{
    const Node *node = value->producer;
    if (!node || node_is_constant(node))
        return 0;
    if (node->scope && node->scope->path[0])
        return path_digest(value->label);
    size_t port = 0;
    while (node->outputs.items[port] != value)
        port++;
    return digest_mix(string_digest(node->op), port);
}

// What a value of B is to the edit: one of its results, or what had a role in A, or a stranger.
static uint64_t meaning_in_b(Digester *g, const Edit *edit, const Value *value)
{
    const Value *old = g->d->diff->b_to_a[value->id];
    uint64_t own = *digest_of(g, edit, value, false);
    own = own || !old ? own : *digest_of(g, edit, old, true);
    return own ? own : origin_of(value);
}

static void digest_node(Digester *g, Edit *edit, const Vertex *vertex)
{
    Differ *d = g->d;
    bool is_old = is_in_a(d, vertex);
    uint64_t digest = digest_mix(node_signature(vertex), is_old);
    EACH (edge, vertex->operands) {
        if (!edge->value || is_setting(edge->source))
            continue;
        if (!is_old)
            digest += digest_mix(edge_place(edge), meaning_in_b(g, edit, edge->value));
        else if (rewrite_of(d, edge->source) == edit)
            digest += digest_mix(edge_place(edge), *digest_of(g, edit, edge->value, true));
    }
    // Nodes that do the same, as the projections to keys and to values do, go by their order.
    digest = digest_mix(digest, (*occurrences_of(g, edit, digest))++);
    ++*occurrences_of(g, edit, digest);
    edit->signature += g->of_vertex[vertex->index] = digest;
    uint64_t port = 0;
    EACH_RESULT (result, vertex->node)
        *digest_of(g, edit, result, is_old) = digest_mix(digest, port++);
    EACH (edge, vertex->operands)
        if (is_old && edge->value && rewrite_of(d, edge->source) != edit)
            *digest_of(g, edit, edge->value, true) += digest_mix(edge_place(edge), digest);
}

static void digest_rewrites(Digester *g, size_t start, size_t end)
{
    for (size_t i = start; i < end; i++) {
        const Vertex *vertex = g->d->edit_of[i] ? vertex_at(g->d, i) : NULL;
        if (vertex && vertex->kind == VERTEX_NODE && is_grouped(vertex))
            digest_node(g, g->d->edit_of[i], vertex);
    }
}

// Where nodes were only added, the value that they were put on has that for its role.
static void give_roles_to_replaced(Digester *g, const Edit *edit)
{
    uint64_t place = 0;
    EACH (replacement, edit->change.boundary) {
        uint64_t *role = digest_of(g, edit, replacement->a, true);
        *role = *role ? *role : ++place;
    }
}

// A change with no nodes of its own is told by its values, and by the operator that reads them.
static uint64_t values_signature(const Change *change)
{
    uint64_t signature = 0;
    for (int side = 0; side < 2; side++)
        EACH (value, (side ? &change->b : &change->a)->values)
            signature = digest_mix(signature, type_digest(&(*value)->type));
    const Data *a = change->a.fact.data, *b = change->b.fact.data;
    if (data_is_setting(a) && data_is_setting(b) && change->form != FORM_CAST)
        signature = digest_mix(signature + data_digest(a), data_digest(b));
    return signature;
}

static uint64_t likeness_of_edit(Digester *g, const Edit *edit)
{
    const Change *change = &edit->change;
    uint64_t likeness = edit->signature;
    if (!change->a.nodes.count && !change->b.nodes.count)
        likeness += values_signature(change);
    else
        likeness += string_digest(change->site->line);
    // Nodes that came or went are told by where they did so. A rewrite's old nodes tell that.
    bool is_rewrite = change->a.nodes.count && change->b.nodes.count;
    EACH (replacement, change->boundary)
        likeness += digest_mix(*digest_of(g, edit, replacement->a, true),
                               meaning_in_b(g, edit, replacement->b)) +
                    (is_rewrite && !replacement->partial_reader ? 0 : replacement->places);
    return digest_mix(change->gist, likeness);
}

// What was changed: the operator and its place in the source, or else in a layer, whichever that
// is. Only changes of the same thing are expected to be alike.
static uint64_t target_of(const Change *change)
{
    const Nodes *nodes = change->a.nodes.count ? &change->a.nodes : &change->b.nodes;
    const Node *node = nodes->count ? nodes->items[nodes->count - 1] : change->site;
    uint64_t target =
        nodes->count ? digest_mix(change->form, string_digest(node->op)) : change->gist;
    target = digest_mix(target, nodes == &change->a.nodes);
    if (!nodes->count && change->a.values.count)
        target = digest_mix(target, type_digest(&change->a.values.items[0]->type));
    if (!node || node->line || !node->scope)
        return digest_mix(target, string_digest(node ? node->line : NULL));
    return digest_mix(target, path_digest(node->scope->path));
}

// One against two is odd, as is a pair against sixty. Thirty against sixty is another shape.
static void find_odd_ones(Arena *scratch, GraphDiff *diff)
{
    Map commonest = {0}; // by target: the first of the most changes that are alike
    EACH (change, diff->changes) {
        const Change **best =
            map_get_or_new_at(scratch, &commonest, target_of(change), sizeof *best);
        const Change *first = &diff->changes.items[change->first];
        *best = !*best || first->repeats > (*best)->repeats ? first : *best;
    }
    EACH (change, diff->changes) {
        const Change **best =
            map_get_or_new_at(scratch, &commonest, target_of(change), sizeof *best);
        bool is_odd = change->repeats && change->repeats * change->repeats < (*best)->repeats;
        change->usual = is_odd ? *best : NULL;
    }
}

// The place of the first change with this key, which `place` becomes if there is none yet.
static size_t first_with(Arena *arena, Map *firsts, uint64_t key, size_t place)
{
    size_t *after_first = map_get_or_new_at(arena, firsts, key, sizeof *after_first);
    *after_first = *after_first ? *after_first : place + 1;
    return *after_first - 1;
}

void link_repeats(GraphDiff *diff)
{
    Arena scratch = {0};
    Map by_gist = {0}, by_likeness = {0};
    Change *all = diff->changes.items;
    EACH (change, diff->changes) {
        size_t place = (size_t)(change - all);
        change->first_of_gist = first_with(&scratch, &by_gist, change->gist, place);
        change->first = first_with(&scratch, &by_likeness, change->likeness, place);
        change->repeats = 0;
        all[change->first].repeats++;
    }
    find_odd_ones(&scratch, diff);
    arena_free(&scratch);
}

// A digest takes in those before it, so the first that the usual change lacks is where they part.
static void find_departures(Digester *g)
{
    Differ *d = g->d;
    Change *all = d->diff->changes.items;
    for (size_t i = 0; i < vertex_count(d); i++) {
        uint64_t digest = d->edit_of[i] ? g->of_vertex[i] : 0;
        Change *change = digest ? &all[d->edit_of[i]->place] : NULL;
        if (change && change->usual && !change->departure &&
            !*occurrences_of(g, d->edits.items[change->usual - all], digest))
            change->departure = vertex_at(d, i)->node;
    }
}

void list_with_repeats(Differ *d)
{
    Digester g = {d, NEW_ARRAY(&d->scratch, uint64_t, vertex_count(d))};
    digest_rewrites(&g, 0, d->a.vertices.count);
    EACH (edit, d->edits)
        give_roles_to_replaced(&g, *edit);
    digest_rewrites(&g, d->a.vertices.count, vertex_count(d));
    EACH (edit, d->edits) {
        Change *change = &(*edit)->change;
        change->gist = change_gist(d, change);
        change->likeness = likeness_of_edit(&g, *edit);
        (*edit)->place = d->diff->changes.count;
        PUSH(d->arena, d->diff->changes, *change);
    }
    link_repeats(d->diff);
    find_departures(&g);
}
