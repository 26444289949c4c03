// Pairs spread along edges from those already made, the likeliest first. Where an edit stops them,
// they start again from what is unique on both sides, or from like vertices a little further on.
#include "ir/diff/match.h"

// On the scale of likeness_of.
enum {
    FOR_NAME = 1,
    FOR_SKIPPING = -3,
    SEARCH_SCORE = 38, // below this, look further before settling for a neighbour
    SURE_SCORE = 58,
    SCORE_COUNT = 128
};

// These bound the time: a search tries each pair of nearby vertices, and a round goes over them
// all.
enum { MOST_NEARBY = 24, MOST_ROUNDS = 3 };

typedef enum Lead { LEAD_PAIR, LEAD_TWIN, LEAD_SEARCH } Lead;

typedef struct Candidate {
    Vertex *a, *b;
    Lead lead;
    int skipped; // vertices between it and the pair that suggested it
} Candidate;

typedef struct Matcher {
    Arena *arena;
    const Outline *a, *b;
    bool look_the_same;
    VEC(Candidate) queue[SCORE_COUNT];
    int top; // no candidate has a higher score
} Matcher;

// For inputs or outputs, one of whose edges only ties them to their graph.
static bool is_held_by_nodes(const Vertex *a, const Vertex *b)
{
    return edge_agreement(a, b, DOWNSTREAM).agreeing || edge_agreement(a, b, UPSTREAM).agreeing > 1;
}

// Negative for a pair that is not to be made.
static int score_of(const Matcher *m, const Candidate *c)
{
    const Vertex *a = c->a, *b = c->b;
    bool may_pair = !a->partner && !b->partner && a->op == b->op && a->kind != VERTEX_WEIGHT;
    int score = may_pair ? likeness_of(a, b) : -1;
    if (score < 0)
        return score;
    // Which twin is which shows only where they meet again, so they wait for that side. So does an
    // input or an output, for the nodes at it.
    bool waits = c->lead == LEAD_TWIN || (a->home && !is_held_by_nodes(a, b));
    score = waits ? score / 8 * 2 : score + FOR_SKIPPING * c->skipped;
    return MAX(0, MIN(score, SCORE_COUNT - 2)) +
           FOR_NAME * (!m->look_the_same && same(vertex_name(a), vertex_name(b)));
}

static void enqueue(Matcher *m, Candidate candidate, int score)
{
    if (score < 0)
        return;
    PUSH(m->arena, m->queue[score], candidate);
    m->top = MAX(m->top, score);
}

static void propose(Matcher *m, Candidate candidate)
{
    enqueue(m, candidate, score_of(m, &candidate));
}

typedef struct Uses {
    const Edge *items[MOST_EDGES];
    size_t count;
} Uses;

// None if there are too many to tell apart from here.
static Uses free_uses(const Vertex *vertex)
{
    Uses uses;
    uses.count = 0;
    EACH_READER (use, vertex) {
        if (use->user->partner)
            continue;
        if (uses.count == MOST_EDGES)
            return (Uses){0};
        uses.items[uses.count++] = use;
    }
    return uses;
}

static bool has_twin(const Uses *uses, const Edge *use)
{
    const Vertex *user = use->user;
    for (size_t i = 0; i < uses->count; i++) {
        const Vertex *other = uses->items[i]->user;
        if (other != user && other->content == user->content &&
            other->around[UPSTREAM].exact[WHOLE] == user->around[UPSTREAM].exact[WHOLE])
            return true;
    }
    return false;
}

static void pair(Matcher *m, Vertex *a, Vertex *b)
{
    a->partner = b;
    b->partner = a;
    Uses uses_a = free_uses(a), uses_b = free_uses(b);
    for (size_t i = 0; i < uses_a.count; i++)
        for (size_t k = 0; k < uses_b.count; k++) {
            const Edge *x = uses_a.items[i], *y = uses_b.items[k];
            if (x->user->op != y->user->op)
                continue;
            bool is_twin = has_twin(&uses_a, x) || has_twin(&uses_b, y);
            propose(m, (Candidate){x->user, y->user, is_twin ? LEAD_TWIN : LEAD_PAIR});
        }
    EACH (edge, a->operands) {
        const Edge *other = like_operand(b, edge);
        if (other)
            propose(m, (Candidate){edge->source, other->source});
    }
    if (a->around[UPSTREAM].exact[0] != b->around[UPSTREAM].exact[0] ||
        a->around[DOWNSTREAM].exact[0] != b->around[DOWNSTREAM].exact[0])
        enqueue(m, (Candidate){a, b, LEAD_SEARCH}, SEARCH_SCORE);
}

// The vertices without a partner that lie nearest to the first, which is not one of them.
typedef struct Nearby {
    Vertex *vertices[MOST_NEARBY];
    int skipped[MOST_NEARBY];
    int count;
} Nearby;

static void reach(Nearby *nearby, Vertex *vertex, int skipped)
{
    if (vertex->partner || vertex->kind == VERTEX_WEIGHT || nearby->count == MOST_NEARBY)
        return;
    for (int i = 0; i < nearby->count; i++)
        if (nearby->vertices[i] == vertex)
            return;
    nearby->vertices[nearby->count] = vertex;
    nearby->skipped[nearby->count++] = skipped;
}

static Nearby nearby_of(Vertex *start, Direction way)
{
    Nearby nearby = {{start}, {-1}, 1};
    for (int i = 0; i < nearby.count; i++) {
        const Vertex *from = nearby.vertices[i];
        for (size_t k = 0; way == UPSTREAM && k < MIN(from->operands.count, MOST_EDGES); k++)
            reach(&nearby, from->operands.items[k].source, nearby.skipped[i] + 1);
        const Edge *use = way == DOWNSTREAM ? from->uses : NULL;
        for (int k = 0; use && k < MOST_EDGES; use = use->next_use, k++)
            reach(&nearby, use->user, nearby.skipped[i] + 1);
    }
    return nearby;
}

static void search_past_edit(Matcher *m, Vertex *a, Vertex *b, Direction way)
{
    if (a->around[way].exact[0] == b->around[way].exact[0])
        return;
    Nearby x = nearby_of(a, way), y = nearby_of(b, way);
    for (int i = 1; i < x.count; i++)
        for (int k = 1; k < y.count; k++)
            if (x.skipped[i] + y.skipped[k])
                propose(m, (Candidate){x.vertices[i], y.vertices[k], LEAD_PAIR,
                                       x.skipped[i] + y.skipped[k]});
}

// Takes the candidates that score at least `least`, and those that they lead to.
static void spread(Matcher *m, int least)
{
    while (m->top >= least) {
        if (!m->queue[m->top].count) {
            m->top--;
            continue;
        }
        Candidate c = m->queue[m->top].items[--m->queue[m->top].count];
        if (c.lead == LEAD_SEARCH) {
            search_past_edit(m, c.a, c.b, UPSTREAM);
            search_past_edit(m, c.a, c.b, DOWNSTREAM);
            continue;
        }
        int score = score_of(m, &c);
        if (score >= m->top)
            pair(m, c.a, c.b);
        else
            enqueue(m, c, score);
    }
}

typedef enum Key {
    KEY_ALL,
    KEY_SOURCES,
    KEY_USERS,
    KEY_NEAR,
    KEY_CONTENT,
    KEY_SHAPE,
    KEY_OPERANDS,
    KEY_NAME
} Key;

static uint64_t key_of(const Vertex *v, Key key, bool of_a)
{
    const Surroundings *up = &v->around[UPSTREAM], *down = &v->around[DOWNSTREAM];
    uint64_t operands = 0;
    switch (key) {
    case KEY_ALL: return digest_mix(v->content + up->exact[WHOLE], down->exact[WHOLE]);
    case KEY_SOURCES: return digest_mix(v->content, up->exact[WHOLE]);
    case KEY_USERS: return digest_mix(v->content, down->exact[WHOLE]);
    case KEY_NEAR: return digest_mix(v->content + up->exact[1], down->exact[1]);
    case KEY_CONTENT: return v->content;
    case KEY_SHAPE: return digest_mix(v->op + up->loose[1], down->loose[1]);
    case KEY_NAME: return digest_mix(v->op, string_digest(vertex_name(v)));
    case KEY_OPERANDS: break;
    }
    EACH (edge, v->operands) {
        const Vertex *source = of_a ? edge->source : edge->source->partner;
        operands += digest_mix(edge_place(edge), edge->source->partner ? source->index + 1 : 0);
    }
    return digest_mix(v->op, operands);
}

typedef struct Keyed {
    uint64_t key;
    Vertex *vertex;
} Keyed;

static int by_key(const void *left, const void *right)
{
    const Keyed *a = left, *b = right;
    return a->key != b->key ? ORDER_OF(a->key, b->key)
                            : ORDER_OF(a->vertex->index, b->vertex->index);
}

// Twins that nothing tells apart are paired in turn, each with all that follows from it.
static void pair_in_turn(Matcher *m, const Keyed *a, const Keyed *middle, const Keyed *end)
{
    for (const Keyed *b = middle; a < middle; a++) {
        while (b < end && b->vertex->partner)
            b++;
        if (b < end)
            propose(m, (Candidate){a->vertex, b->vertex});
        spread(m, 0);
    }
}

// Proposes the free vertices that share a key with just one on the other side.
static void seed(Matcher *m, Key key, bool with_twins)
{
    Arena scratch = {0};
    VEC(Keyed) all = {0};
    for (int of_a = 0; of_a < 2; of_a++)
        EACH (vertex, (of_a ? m->a : m->b)->vertices)
            if (!(*vertex)->partner && (*vertex)->kind != VERTEX_WEIGHT)
                PUSH(&scratch, all, ((Keyed){key_of(*vertex, key, of_a), *vertex}));
    SORT(all, by_key);
    for (size_t start = 0, end = 0; start < all.count; start = end) {
        const Keyed *run = &all.items[start];
        size_t in_a = 0;
        for (; end < all.count && all.items[end].key == run->key; end++)
            in_a += all.items[end].vertex->index < m->a->vertices.count;
        if (in_a == 1 && end - start == 2)
            propose(m, (Candidate){run[0].vertex, run[1].vertex});
        else if (with_twins)
            pair_in_turn(m, run, run + in_a, all.items + end);
    }
    arena_free(&scratch);
}

// The main graph's inputs or outputs go by place, unless their number or their names say that
// they have moved. Then they are left to the structure, and to their names when that is `done`.
static void pair_ends(Matcher *m, const Vertices *a, const Vertices *b, bool done)
{
    Map by_name = vertices_by_name(m->arena, b);
    bool have_moved = false;
    for (size_t i = 0; i < a->count; i++) {
        Vertex *end = a->items[i], *namesake = map_get(&by_name, vertex_name(end));
        have_moved |=
            namesake && (i >= b->count || !same(vertex_name(end), vertex_name(b->items[i])));
        if (done && namesake && !end->partner && !namesake->partner)
            pair(m, end, namesake);
    }
    if (a->count == b->count && (done || m->look_the_same || !have_moved))
        for (size_t i = 0; i < a->count; i++)
            if (!a->items[i]->partner && !b->items[i]->partner)
                pair(m, a->items[i], b->items[i]);
}

static bool do_names_hold(const Matcher *m)
{
    size_t paired = 0, namesakes = 0;
    EACH (vertex, m->a->vertices)
        if ((*vertex)->partner && (*vertex)->value) {
            paired++;
            namesakes += same(vertex_name(*vertex), vertex_name((*vertex)->partner));
        }
    return !m->look_the_same && 4 * namesakes >= 3 * paired;
}

static bool has_free_vertex(const Outline *outline)
{
    EACH (vertex, outline->vertices)
        if (!(*vertex)->partner && (*vertex)->kind != VERTEX_WEIGHT)
            return true;
    return false;
}

static void pair_the_rest(Matcher *m)
{
    if (!has_free_vertex(m->a) || !has_free_vertex(m->b))
        return;
    for (Key key = KEY_ALL; key <= KEY_SHAPE; key++)
        seed(m, key, false);
    spread(m, SEARCH_SCORE + 1);
    if (do_names_hold(m))
        seed(m, KEY_NAME, false);
    spread(m, 0);
    seed(m, KEY_ALL, true);
    spread(m, 0);
    seed(m, KEY_OPERANDS, true);
    spread(m, 0);
}

static void pair_aligned(void *matcher, Vertex *a, Vertex *b)
{
    if (!a->partner && !b->partner && a->op == b->op)
        pair(matcher, a, b);
}

static void match(Matcher *m, Alignment by)
{
    pair(m, m->a->vertices.items[0], m->b->vertices.items[0]);
    pair_ends(m, &m->a->inputs, &m->b->inputs, false);
    pair_ends(m, &m->a->outputs, &m->b->outputs, false);
    if (by != UNALIGNED)
        pair_by_alignment(m->a, m->b, by, pair_aligned, m);
    spread(m, SURE_SCORE);
    for (int round = 0; round < MOST_ROUNDS; round++) {
        pair_the_rest(m);
        if (!improve_pairs(m->a, do_names_hold(m)))
            break;
    }
    pair_ends(m, &m->a->inputs, &m->b->inputs, true);
    pair_ends(m, &m->a->outputs, &m->b->outputs, true);
    spread(m, 0);
}

bool match_outlines(Arena *arena, const Outline *a, const Outline *b)
{
    Matcher m = {arena, a, b, a->fingerprint == b->fingerprint};
    // Provenance goes first, so it holds wherever the structure alone finds nothing better.
    bool is_hinted = !m.look_the_same && pair_by_provenance(a, b, pair_aligned, &m);
    match(&m, UNALIGNED);
    for (Alignment by = is_hinted ? UNALIGNED : BY_CONTENT;
         by <= BY_OPERATOR && (by == UNALIGNED || !all_edges_agree(a)); by++) {
        Vertex **earlier = take_partners(arena, a);
        match(&m, by);
        keep_better_pairs(a, earlier);
    }
    part_doubtful_pairs(a);
    return do_names_hold(&m);
}
