// Second thoughts about pairs, now that their neighbours are known.
#include "ir/diff/match.h"

// An edge counts for more than a weight, so two weights that changed places read as that, and not
// as their readers having done so.
enum { FOR_PAIR = 2, FOR_LABEL = 3, FOR_EDGE = 2, FOR_WEIGHT = 1, FOR_NAME = 2 };

static int equal_weights(const Vertex *a, const Vertex *b)
{
    int count = 0;
    for (size_t i = 0; i < MIN(a->operands.count, MOST_EDGES); i++) {
        const Edge *edge = &a->operands.items[i], *other = vertex_operand(b, edge->slot);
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
    int edges = tally_edges(a, b, UPSTREAM).agreeing + tally_edges(a, b, DOWNSTREAM).agreeing;
    return FOR_PAIR + FOR_LABEL * (a->label == b->label) + FOR_EDGE * edges +
           FOR_WEIGHT * equal_weights(a, b) +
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
    Tally up = tally_edges(a, a->partner, UPSTREAM), down = tally_edges(a, a->partner, DOWNSTREAM);
    return !(up.conflicting + up.open + down.conflicting + down.open);
}

int64_t merit_of_pairs(const Outline *a, bool *is_whole)
{
    int64_t merit = 0;
    *is_whole = true;
    EACH (vertex, a->vertices)
        if ((*vertex)->kind != VERTEX_WEIGHT) {
            merit += merit_of(*vertex, false);
            *is_whole = *is_whole && is_settled(*vertex);
        }
    return merit;
}

// Tries each partner that a neighbour suggests.
static bool improve(Vertex *a, bool names_hold)
{
    bool improved = false;
    const Edge *use = a->uses;
    for (int i = 0; use && i < MOST_EDGES; use = use->next_use, i++) {
        const Edge *other =
            use->user->partner ? vertex_operand(use->user->partner, use->slot) : NULL;
        improved |= other && try_exchange(a, other->source, names_hold);
    }
    for (size_t i = 0; i < MIN(a->operands.count, MOST_EDGES); i++) {
        const Edge *edge = &a->operands.items[i];
        use = edge->source->partner ? edge->source->partner->uses : NULL;
        for (int k = 0; use && k < MOST_EDGES; use = use->next_use, k++)
            improved |= use->slot == edge->slot && try_exchange(a, use->user, names_hold);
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

void part_doubtful_pairs(const Outline *a)
{
    EACH (vertex, a->vertices) {
        Vertex *x = *vertex, *y = x->partner;
        if (!y || x->kind != VERTEX_NODE)
            continue;
        if (has_absorbed_reader(x, y) || has_absorbed_reader(y, x) ||
            !pair_is_plausible(x, y, tally_edges(x, y, UPSTREAM), tally_edges(x, y, DOWNSTREAM)))
            x->partner = y->partner = NULL;
    }
}
