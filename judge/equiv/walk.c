// Walking B, and finding each value's partner: by its derivation if that is the same as in A, and
// otherwise by its elements. For that, its sketch is held against those of A's values of that size
// that lie near in execution order, and the nearest is judged. A sketch only chooses what to judge,
// and never makes a pair by itself.
#include "ir/diff/digest.h"

#include "judge/equiv/pairing.h"

enum { REACH = 512 };    // of A's values of one size, each way; passes move a node less far
enum { MOST_TRIED = 4 }; // of those, in full; more are rarely equal in every sample
enum { MOST_FLOATS_QUANTISED = 8 }; // a quantiser that is spelled out has fewer
#define SUDDEN_FALL 1e-3 // from one value to the next; no difference that fades shrinks so fast
#define FADED 1e-9       // below this, a distance may fall to nothing by double's own rounding

static void hold(Pairing *p, const Value *b, const Held *held)
{
    frame_share(&p->b.exact, b, held);
    PUSH(&p->arena, p->held, (Value *)b);
}

void walk_forget(Pairing *p)
{
    EACH (value, p->held)
        frame_drop(&p->b.exact, *value);
    p->held.count = 0;
}

static void hold_source(Pairing *p, const Value *b)
{
    if (state_of(&p->b, b)->stand_in)
        hold(p, b, state_of(&p->b, b)->stand_in);
    else
        side_hold_weight(&p->b.exact, b);
}

static bool is_at_hand(void *context, const Value *b)
{
    const Side *side = context;
    return held_by(side, b) || state_of(side, b)->partner || state_of(side, b)->blocked;
}

void walk_compute(Pairing *p, const Value *b)
{
    if (!b->producer || state_of(&p->b, b)->partner) {
        hold_source(p, b);
        return;
    }
    Arena scratch = {0};
    Ancestry missing = tracer_find(&p->b.tracer, &scratch, b, is_at_hand, &p->b);
    EACH (node, missing.nodes) {
        EACH_OPERAND (operand, *node)
            hold_source(p, operand);
        EACH_RESULT (result, *node)
            hold(p, result, NULL);
        side_execute(&p->b, *node, &p->result->arena);
    }
    arena_free(&scratch);
}

static bool has_same_operand_names(const Pairing *p, const Node *a, const Node *b)
{
    if (!a || !b || !same(a->op, b->op) || a->args.count != b->args.count)
        return false;
    for (size_t i = 0; i < a->args.count; i++) {
        const Value *x = operand_at(a, i), *y = operand_at(b, i),
                    *partner = y ? state_of(&p->b, y)->partner : NULL;
        if (x && y && !y->data && (!same(x->name, y->name) || (partner && partner != x)))
            return false;
    }
    return true;
}

// Where names have held so far, a node that has taken its sibling's weight must not pass for that
// sibling. The difference would then show only where the two meet.
static bool is_mistaken_for_sibling(const Pairing *p, Pair pair)
{
    const Value *namesake = namesake_in_a(p, pair.b);
    return namesake && namesake != pair.a && map_get(&p->b.by_name, pair.a->name) &&
           state_of(&p->a, namesake)->identity != state_of(&p->a, pair.a)->identity &&
           has_same_operand_names(p, namesake->producer, pair.b->producer) && pair.a->producer &&
           same(pair.a->producer->op, pair.b->producer->op);
}

static const Value *find_by_derivation(Pairing *p, const Node *node, uint64_t derivation)
{
    const Value *first = *value_by_digest(p, &p->by_derivation, derivation), *twin = first;
    for (int tries = 0; twin && tries < REACH; tries++, twin = state_of(&p->a, twin)->twin)
        if (!state_of(&p->a, twin)->partner)
            return twin;
    return node_is_repeatable(node) ? first : NULL;
}

typedef struct Candidate {
    const Value *value; // NULL in a place that is still free
    double distance;
    size_t handicap; // among those that are equally near
} Candidate;

static bool precedes(const Candidate *x, const Candidate *y)
{
    return !y->value || x->distance < y->distance ||
           (x->distance == y->distance && x->handicap < y->handicap);
}

static void consider(const Pairing *p, Pair pair, const Sketch *sketch, Candidate *best)
{
    const ValueState *a = state_of(&p->a, pair.a), *b = state_of(&p->b, pair.b);
    if (!a->sketch || (pair.a->data && pair.b->data))
        return;
    Candidate candidate = {pair.a, sketch_distance_up_to(a->sketch, sketch, p->near)};
    if (candidate.distance > p->near || is_mistaken_for_sibling(p, pair))
        return;
    size_t place = place_of(&p->a, pair.a), count = p->a.model->graph->nodes.count + 1;
    bool same_shape =
        shapes_equal(shape_of(held_by(&p->a, pair.a)), shape_of(held_by(&p->b, pair.b)));
    if (pair.a != namesake_in_a(p, pair.b))
        candidate.handicap = 1 + MAX(place, b->stretch.cursor) - MIN(place, b->stretch.cursor) +
                             count * (!same_shape + 2 * (size_t)(a->partner != NULL));
    for (int i = 0; i < MOST_TRIED && candidate.value && best[i].value != candidate.value; i++)
        if (precedes(&candidate, &best[i])) {
            Candidate displaced = best[i];
            best[i] = candidate;
            candidate = displaced;
        }
}

// A rewrite may make a difference and then undo it, which shows as a sudden fall to nothing. One
// that only fades, in a residual stream or a long chain, must not pass for that.
static bool may_be_undone(const UnpairedPath *stretch, double distance)
{
    return distance <= stretch->missed_by * SUDDEN_FALL &&
           (stretch->missed_by == 0 || stretch->missed_by > FADED);
}

static bool try_pair(Pairing *p, Pair pair, double distance)
{
    UnpairedPath *stretch = &state_of(&p->b, pair.b)->stretch;
    ValueState *a = state_of(&p->a, pair.a);
    a->nearest = p->probing ? a->nearest : fmin(a->nearest, distance);
    bool is_hopeless = stretch->missed && (!may_be_undone(stretch, distance) ||
                                           (stretch->missed_by == 0 && !pair_is_exact(p, pair)));
    Judgement j = is_hopeless ? (Judgement){.verdict = VERDICT_INHERITED} : pair_judge(p, pair);
    if (j.verdict == VERDICT_OK) {
        pair_make(p, pair, &j);
        return true;
    }
    stretch->missed_by = distance > 0 || !stretch->missed ? distance : stretch->missed_by;
    stretch->missed = true;
    return false;
}

// An argmax or a comparison agrees in spite of most faults, so it cannot vouch for the floats
// before it. A quantised tensor can, for a few.
static bool can_vouch_for_stretch(const ValueState *state, const Sketch *sketch)
{
    const UnpairedPath *stretch = &state->stretch;
    return !stretch->floats || (!sketch_says_little(sketch) &&
                                (sketch->is_float || (!state->designated && !stretch->missed &&
                                                      stretch->floats <= MOST_FLOATS_QUANTISED)));
}

double walk_distance(const Pairing *p, Pair pair)
{
    const Sketch *a = state_of(&p->a, pair.a)->sketch;
    if (!a || !holds_tensor(held_by(&p->b, pair.b)))
        return NAN;
    Sketch b = sketch_of(&held_by(&p->b, pair.b)->value.view);
    return sketch_distance(a, &b);
}

static void pair_by_elements(Pairing *p, const Value *b)
{
    if (!holds_tensor(held_by(&p->b, b)))
        return;
    ValueState *state = state_of(&p->b, b);
    Sketch sketch = sketch_of(&held_by(&p->b, b)->value.view);
    bool can_vouch = can_vouch_for_stretch(state, &sketch);
    state->stretch.floats += sketch.is_float && state->varies;
    if (!can_vouch)
        return;
    if (state->designated) {
        double distance = walk_distance(p, (Pair){state->designated, b});
        if (distance <= p->near)
            try_pair(p, (Pair){state->designated, b}, distance);
        return;
    }
    Candidate best[MOST_TRIED] = {0};
    if (namesake_in_a(p, b))
        consider(p, (Pair){namesake_in_a(p, b), b}, &sketch, best);
    Values nearby = reference_around(p, sketch.count, state->stretch.cursor, REACH, REACH);
    EACH (a, nearby)
        consider(p, (Pair){*a, b}, &sketch, best);
    // Among those that are equally near, the sketch may have missed the few elements that differ.
    const Candidate *choice = best;
    for (int i = 1; i < MOST_TRIED && best[i].value && best[i].distance == best->distance &&
                    !pair_is_exact(p, (Pair){choice->value, b});
         i++)
        choice = &best[i];
    if (choice->value)
        try_pair(p, (Pair){choice->value, b}, choice->distance);
}

static bool wants_partner(const Pairing *p, const Value *b)
{
    return b && state_of(&p->b, b)->live && !state_of(&p->b, b)->partner;
}

void walk_weight(Pairing *p, const Value *weight)
{
    if (wants_partner(p, weight))
        pair_by_elements(p, weight);
}

void walk_node(Pairing *p, const Node *node)
{
    UnpairedPath stretch = {.length = 1};
    bool may_be_unchanged = p->same_opsets, computed = false;
    EACH_OPERAND (operand, node) {
        const ValueState *state = state_of(&p->b, operand);
        may_be_unchanged &= state->partner || !state->is_outer;
        stretch.cursor = MAX(stretch.cursor, state->stretch.cursor);
        stretch.length = MAX(stretch.length, state->stretch.length + 1);
        stretch.floats = MAX(stretch.floats, state->stretch.floats);
        if (state->varies && state->stretch.missed) {
            stretch.missed = true;
            stretch.missed_by = fmax(stretch.missed_by, state->stretch.missed_by);
        }
    }
    uint64_t derivation = may_be_unchanged ? side_derivation(&p->b, node, 0) : 0;
    for (size_t position = 0; position < node->outputs.count; position++) {
        const Value *b = node->outputs.items[position];
        if (!wants_partner(p, b))
            continue;
        state_of(&p->b, b)->stretch = stretch;
        const Value *a =
            may_be_unchanged ? find_by_derivation(p, node, digest_mix(derivation, position)) : NULL;
        if (a && !is_mistaken_for_sibling(p, (Pair){a, b})) {
            pair_make(p, (Pair){a, b}, NULL);
            continue;
        }
        if (!computed)
            walk_compute(p, b);
        computed = true;
        pair_by_elements(p, b);
    }
}
