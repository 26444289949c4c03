// Second thoughts about pairs, now that their neighbours are known.
#include "ir/base/sets.h"
#include "ir/diff/match.h"

// An edge counts for more than a weight, so two weights that changed places read as that, and not
// as their readers having done so.
enum {
    FOR_PAIR = 2,
    FOR_LABEL = 3,
    FOR_PLACE = 1,
    FOR_EDGE = 2,
    FOR_WEIGHT = 1,
    FOR_NAME = 2,
    FOR_STAND_IN = 1
};

enum { LARGEST_COINCIDENCE = 3 };

static int equal_weights(const Vertex *a, const Vertex *b)
{
    int count = 0;
    for (size_t i = 0; i < MIN(a->operands.count, MOST_EDGES); i++) {
        const Edge *edge = &a->operands.items[i], *other = like_operand(b, edge);
        count += edge->source->kind == VERTEX_WEIGHT && other &&
                 other->source->label == edge->source->label;
    }
    return count;
}

static int merit_of(const Vertex *a, bool names_hold)
{
    const Vertex *b = a ? a->partner : NULL;
    if (!b)
        return 0;
    int edges = edge_agreement(a, b, UPSTREAM).agreeing + edge_agreement(a, b, DOWNSTREAM).agreeing;
    return FOR_PAIR + (a->home ? FOR_PLACE : FOR_LABEL) * (a->label == b->label) +
           FOR_EDGE * edges + FOR_WEIGHT * equal_weights(a, b) +
           FOR_NAME * (names_hold && same(vertex_name(a), vertex_name(b)));
}

// Either may be NULL.
static void join(Vertex *a, Vertex *b)
{
    if (a)
        a->partner = b;
    if (b)
        b->partner = a;
}

static void part(Vertex *a)
{
    join(NULL, a->partner);
    join(a, NULL);
}

static bool edge_agrees(const Edge *edge)
{
    const Edge *other = facing_edge(edge);
    return other && edge->source->partner == other->source;
}

// Gives `b` to `a`, and their old partners to each other, if that is better.
static bool try_exchange(Vertex *a, Vertex *b, bool names_hold)
{
    Vertex *old_b = a->partner, *old_a = b->partner;
    if (b == old_b || a->op != b->op)
        return false;
    int before = merit_of(a, names_hold) + merit_of(old_a, names_hold);
    join(a, b);
    join(old_a, old_b);
    if (merit_of(a, names_hold) + merit_of(old_a, names_hold) > before)
        return true;
    join(a, old_b);
    join(old_a, b);
    return false;
}

static bool is_settled(const Vertex *a)
{
    if (!a->partner)
        return false;
    Agreement up = edge_agreement(a, a->partner, UPSTREAM),
              down = edge_agreement(a, a->partner, DOWNSTREAM);
    return !(up.conflicting + up.open + down.conflicting + down.open);
}

bool all_edges_agree(const Outline *a)
{
    EACH (vertex, a->vertices)
        if ((*vertex)->kind != VERTEX_WEIGHT && !is_settled(*vertex))
            return false;
    return true;
}

// Tries each partner that a neighbour suggests.
static bool improve(Vertex *a, bool names_hold)
{
    bool improved = false;
    const Edge *use = a->uses;
    for (int i = 0; use && i < MOST_EDGES; use = use->next_use, i++) {
        const Edge *other = facing_edge(use);
        improved |= other && try_exchange(a, other->source, names_hold);
    }
    for (size_t i = 0; i < MIN(a->operands.count, MOST_EDGES); i++) {
        const Edge *edge = &a->operands.items[i];
        use = edge->source->partner ? edge->source->partner->uses : NULL;
        for (int k = 0; use && k < MOST_EDGES; use = use->next_use, k++)
            improved |=
                edge_place(use) == edge_place(edge) && try_exchange(a, use->user, names_hold);
    }
    return improved;
}

bool improve_pairs(const Outline *a, bool names_hold)
{
    bool improved = false;
    EACH (vertex, a->vertices)
        if ((*vertex)->kind == VERTEX_NODE && !is_settled(*vertex))
            improved |= improve(*vertex, names_hold);
    return improved;
}

Vertex **take_partners(Arena *arena, const Outline *a)
{
    Vertex **partners = NEW_ARRAY(arena, Vertex *, a->vertices.count);
    EACH (vertex, a->vertices) {
        partners[(*vertex)->index] = (*vertex)->partner;
        part(*vertex);
    }
    return partners;
}

// The vertices whose partner is not the `earlier` one, in sets that can be decided apart: those of
// two sets have no edge and no partner in common.
static Sets disputed_stretches(Arena *arena, const Outline *a, Vertex *const *earlier)
{
    Sets stretches = sets_new(arena, a->vertices.count);
    EACH (vertex, a->vertices) {
        const Vertex *old = earlier[(*vertex)->index];
        if (old == (*vertex)->partner)
            continue;
        if (old && old->partner)
            sets_unite(stretches, (*vertex)->index, old->partner->index);
        EACH (edge, (*vertex)->operands)
            if (earlier[edge->source->index] != edge->source->partner)
                sets_unite(stretches, (*vertex)->index, edge->source->index);
    }
    return stretches;
}

// Whether a vertex that is as free as `a` stands in its place, so that the two make one change.
static bool has_stand_in(const Vertex *a)
{
    const Edge *other = a->uses ? facing_edge(a->uses) : NULL;
    return other && !other->source->partner;
}

// A vertex's part in its stretch's merit. An edge within the stretch counts at its source alone.
static int share_of_merit(const Vertex *a, Sets stretches)
{
    int merit = merit_of(a, false);
    size_t root = sets_root(stretches, a->index);
    if (!a->partner)
        return FOR_STAND_IN * has_stand_in(a);
    EACH (edge, a->operands)
        if (edge_agrees(edge) && sets_root(stretches, edge->source->index) == root)
            merit -= FOR_EDGE;
    return merit;
}

void keep_better_pairs(const Outline *a, Vertex **earlier)
{
    Arena scratch = {0};
    Sets stretches = disputed_stretches(&scratch, a, earlier);
    int64_t *gains = NEW_ARRAY(&scratch, int64_t, a->vertices.count);
    EACH (vertex, a->vertices)
        gains[sets_root(stretches, (*vertex)->index)] += share_of_merit(*vertex, stretches);
    Vertex **later = take_partners(&scratch, a);
    EACH (vertex, a->vertices)
        join(*vertex, earlier[(*vertex)->index]);
    EACH (vertex, a->vertices)
        gains[sets_root(stretches, (*vertex)->index)] -= share_of_merit(*vertex, stretches);
    take_partners(&scratch, a);
    EACH (vertex, a->vertices) {
        size_t index = (*vertex)->index;
        join(*vertex, (gains[sets_root(stretches, index)] > 0 ? later : earlier)[index]);
    }
    arena_free(&scratch);
}

// Whether `after` has taken in the only reader of `before`, as a Conv does a BatchNormalization:
// the reader and its weights are gone, and the node has other weights.
static bool has_absorbed_reader(const Vertex *before, const Vertex *after)
{
    if (!before->uses || before->uses->next_use || before->content == after->content)
        return false;
    const Vertex *reader = before->uses->user;
    return !reader->partner && reader->is_weighted && after->is_weighted &&
           (before->operands.count < after->operands.count || !equal_weights(before, after));
}

// Whether the two have only an operator in common, at the edge of a rewrite, as a Reshape that it
// removes has with one that it brings.
static bool are_strangers(const Vertex *a, const Vertex *b, Agreement up, Agreement down)
{
    return a->content != b->content && up.open + down.open && a->value && b->value &&
           shapes_conflict(&a->value->type.shape, &b->value->type.shape);
}

// Pairs that agreeing edges join.
typedef struct Island {
    size_t size;
    bool is_anchored, has_change;
} Island;

// A few like nodes amid a rewrite are a coincidence, unless they are just the same or a weight
// vouches for them.
static void part_small_islands(const Outline *a)
{
    Arena scratch = {0};
    Sets joined = sets_new(&scratch, a->vertices.count);
    Island *islands = NEW_ARRAY(&scratch, Island, a->vertices.count);
    EACH (vertex, a->vertices)
        EACH (edge, (*vertex)->operands)
            if (edge_agrees(edge))
                sets_unite(joined, (*vertex)->index, edge->source->index);
    EACH (vertex, a->vertices) {
        const Vertex *x = *vertex;
        Island *island = &islands[sets_root(joined, x->index)];
        bool is_same = x->partner && x->content == x->partner->content;
        island->size++;
        island->is_anchored |= x->kind != VERTEX_NODE || (is_same && x->is_weighted);
        island->has_change |= !is_same;
    }
    EACH (vertex, a->vertices) {
        const Island *island = &islands[sets_root(joined, (*vertex)->index)];
        if (island->size <= LARGEST_COINCIDENCE && island->has_change && !island->is_anchored)
            part(*vertex);
    }
    arena_free(&scratch);
}

void part_doubtful_pairs(const Outline *a)
{
    EACH (vertex, a->vertices) {
        Vertex *x = *vertex, *y = x->partner;
        if (!y || x->kind != VERTEX_NODE)
            continue;
        Agreement up = edge_agreement(x, y, UPSTREAM), down = edge_agreement(x, y, DOWNSTREAM);
        if (has_absorbed_reader(x, y) || has_absorbed_reader(y, x) ||
            are_strangers(x, y, up, down) || !pair_is_plausible(x, y, up, down))
            part(x);
    }
    part_small_islands(a);
}
