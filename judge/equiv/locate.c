// Finding where two graphs part. A faulty value is like nothing in A, so its counterpart cannot be
// found by its elements. But if B goes on from the right one, later values agree again.
#include "ir/diff/digest.h"

#include "judge/equiv/shards.h"

// Each suspect is probed with each guess, so these bound the cost of one finding. A few layers'
// worth of values are suspects, and the guesses are the first among so many of A's values of one
// size.
enum { MOST_SUSPECTS = 96, MOST_GUESSES = 16, GUESSING_REACH = 256 };
// A probe ends after so many nodes that it reaches, that could confirm it, or that it passes over.
enum { MOST_REACHED = 48, MOST_CHANCES = 8, MOST_PASSED = 4096 };

typedef enum Support {
    SUPPORT_NONE,
    SUPPORT_WEAK,  // a function of the guess alone agrees, as it would in any layer
    SUPPORT_STRONG // an output agrees, or what mixes the guess with another tensor
} Support;

// An agreement says something of the guess only if A's value is computed from that, too.
static bool follows_from_guess(Pairing *p, const Value *a)
{
    Arena scratch = {0};
    bool follows = false;
    Ancestry region = side_trace(&p->a, &scratch, a);
    EACH (node, region.nodes)
        EACH_OPERAND (operand, *node)
            follows |= state_of(&p->a, operand)->probe == p->probes;
    arena_free(&scratch);
    if (follows)
        state_of(&p->a, a)->probe = p->probes;
    return follows;
}

static Support support_from(Pairing *p, const Value *result, bool mixed)
{
    const Schema *op = schema_of(result->producer->op);
    const ValueState *state = state_of(&p->b, result);
    if (!state->partner || !follows_from_guess(p, state->partner))
        return SUPPORT_NONE;
    return state->designated == state->partner             ? SUPPORT_STRONG
           : node_has_trait(result->producer, TRAIT_MOVES) ? SUPPORT_NONE
           : mixed || !op                                  ? SUPPORT_STRONG
                                                           : SUPPORT_WEAK;
}

// Walks the node if the probe reaches a result of it that has no partner.
static Support probe_node(Pairing *p, const Node *node, int *reached, int *chances)
{
    bool is_reached = false, mixed = false;
    EACH_OPERAND (operand, node) {
        const Held *held = source_of(&p->b, operand);
        const Shape *shape = held ? shape_of(held) : &operand->type.shape;
        if (state_of(&p->b, operand)->probe == p->probes)
            is_reached = true;
        else if (!held || dtype_is_float(held->traits.dtype))
            mixed |= !shape_is_static(shape) || shape_count(shape) > 1;
    }
    size_t first = p->undos.count;
    EACH_RESULT (result, node)
        if (is_reached && state_of(&p->b, result)->live && !state_of(&p->b, result)->partner) {
            pair_save(p, (Pair){NULL, result});
            state_of(&p->b, result)->probe = p->probes;
        }
    size_t end = p->undos.count;
    if (first == end)
        return SUPPORT_NONE;
    ++*reached;
    *chances += mixed;
    walk_node(p, node);
    Support best = SUPPORT_NONE;
    for (size_t i = first; i < end; i++) {
        Support support = support_from(p, p->undos.items[i].pair.b, mixed);
        best = MAX(best, support);
    }
    return best;
}

static Support probe(Pairing *p, Pair guess)
{
    const Nodes *nodes = &p->b.model->graph->nodes;
    walk_compute(p, guess.b);
    p->probing = true;
    pair_make(p, guess, NULL);
    state_of(&p->a, guess.a)->probe = state_of(&p->b, guess.b)->probe = ++p->probes;
    Support best = SUPPORT_NONE;
    int reached = 0, chances = 0, passed = 0;
    for (size_t i = place_of(&p->b, guess.b);
         i < nodes->count && best != SUPPORT_STRONG && reached < MOST_REACHED &&
         chances < MOST_CHANCES && passed < MOST_PASSED;
         i++) {
        Support support = probe_node(p, nodes->items[i], &reached, &chances);
        best = MAX(best, support);
        passed += reached > 0;
    }
    pairs_undo(p);
    p->probing = false;
    return best;
}

static bool is_open(const Pairing *p, const Value *a)
{
    const ValueState *state = state_of(&p->a, a);
    return a->producer && state->live && !state->partner && !state->covered;
}

// FX numbers its names by operator, so they mean little unless the two read the same.
static bool is_named_by_chance(const Pairing *p, const Value *a, const Value *b)
{
    const Value *in_a = operand_at(a->producer, 0), *in_b = operand_at(b->producer, 0);
    return p->a.model->dialect == DIALECT_FX && in_a && in_b && !same(in_a->name, in_b->name) &&
           state_of(&p->b, in_b)->partner != in_a;
}

static const Value *counterpart_by_name(const Pairing *p, const Value *b)
{
    const Value *whole = likely_whole(p, b);
    return whole ? whole : namesake_in_a(p, b);
}

// The namesake, and then the first values of this size that A has not accounted for.
static Values guess_counterparts(Pairing *p, Arena *arena, const Value *b)
{
    Values guesses = {0};
    const ValueState *state = state_of(&p->b, b);
    const Held *held = held_by(&p->b, b);
    const Value *namesake = counterpart_by_name(p, b);
    Sketch sketch = holds_tensor(held) ? sketch_of(&held->value.view) : (Sketch){-1};
    if (!held && shape_is_static(&b->type.shape) && shape_validate(&b->type.shape, &(Error){0}))
        sketch = (Sketch){shape_count(&b->type.shape), dtype_is_float(b->type.dtype)};
    const Sketch *its = namesake ? state_of(&p->a, namesake)->sketch : NULL;
    if (namesake && is_open(p, namesake) &&
        ((its && !isinf(sketch_distance(its, &sketch))) || namesake == likely_whole(p, b) ||
         !is_named_by_chance(p, namesake, b)))
        PUSH(arena, guesses, (Value *)namesake);

    Values ahead = reference_around(p, sketch.count, state->stretch.cursor, 0, GUESSING_REACH);
    for (size_t i = 0; i < ahead.count && guesses.count < MOST_GUESSES; i++) {
        const ValueState *a = state_of(&p->a, ahead.items[i]);
        double distance = sketch_distance(a->sketch, &sketch);
        bool has_nearer_match = !state->blocked && 2 * a->nearest < distance;
        if (ahead.items[i] != namesake && is_open(p, ahead.items[i]) && !isinf(distance) &&
            !has_nearer_match && !(b->data && sketch.count == 1 && a->varies))
            PUSH(arena, guesses, ahead.items[i]);
    }
    return guesses;
}

// Less than strong evidence will do where it is known that something differs.
static const Value *find_counterpart(Pairing *p, Arena *arena, const Value *b,
                                     Presumption presumption, bool *is_confirmed)
{
    walk_compute(p, b);
    Values guesses = guess_counterparts(p, arena, b);
    const Value *likely = NULL, *namesake = counterpart_by_name(p, b);
    EACH (guess, guesses) {
        Support support = probe(p, (Pair){*guess, b});
        *is_confirmed = support == SUPPORT_STRONG;
        if (*is_confirmed)
            return *guess;
        if (likely || (!support && *guess != namesake))
            continue;
        walk_compute(p, b); // the probe has dropped it
        if (presumption != PRESUME_NEAR || state_of(&p->b, b)->blocked ||
            walk_distance(p, (Pair){*guess, b}) <= p->near)
            likely = *guess;
    }
    return likely;
}

// The node's operands that are results with a partner, or else those that are weights without one.
static Values suspect_operands(const Side *b, Arena *arena, const Node *node, bool paired)
{
    Values found = {0};
    EACH_OPERAND (operand, node) {
        const ValueState *state = state_of(b, operand);
        bool is_settled =
            state->designated || (state->judgement && state->judgement->verdict != VERDICT_OK);
        if (!is_settled &&
            (paired ? state->partner && operand->producer : !state->partner && operand->data) &&
            !values_include(&found, operand))
            PUSH(arena, found, operand);
    }
    return found;
}

// B may lack a node, such as an activation. The value that it goes on from then agrees with one of
// A's, and should have been a later one.
static Pair narrow_to_missing_node(Pairing *p, Pair found)
{
    Arena scratch = {0};
    Ancestry in_a = side_trace(&p->a, &scratch, found.a),
             in_b = side_trace(&p->b, &scratch, found.b);
    Values sources = in_b.nodes.count ? suspect_operands(&p->b, &scratch, in_b.nodes.items[0], true)
                                      : (Values){0};
    Pair narrowed = found;
    for (size_t i = 0; i + 1 < MIN(in_a.values.count, MOST_GUESSES) && narrowed.a == found.a; i++)
        EACH (source, sources) {
            Pair guess = {in_a.values.items[i], *source};
            int64_t count = elements_in(held_by(&p->a, guess.a));
            if (narrowed.a == found.a && count >= 0 &&
                count == elements_in(state_of(&p->b, guess.b)->stand_in) &&
                probe(p, guess) == SUPPORT_STRONG)
                narrowed = guess;
        }
    arena_free(&scratch);
    return narrowed;
}

// With the same attributes. Two weights have none.
static bool have_one_operator(Pair pair)
{
    const Node *a = pair.a->producer, *b = pair.b->producer;
    return a && b ? node_digest(a) == node_digest(b) : a == b;
}

static Pair first_to_differ(Pairing *p, const Value *lost, Presumption presumption)
{
    Arena scratch = {0};
    Ancestry region = side_trace(&p->b, &scratch, lost);
    Pair found = {0};
    bool is_confirmed = false;
    Values values = without_partial_values(p, &scratch, &region, MOST_SUSPECTS);
    for (size_t i = 0; i < values.count && !found.a; i++) {
        Value *value = values.items[i];
        Values suspects = value->producer
                              ? suspect_operands(&p->b, &scratch, value->producer, false)
                              : (Values){0};
        if (!state_of(&p->b, value)->designated)
            PUSH(&scratch, suspects, value);
        EACH (suspect, suspects)
            if (!found.a)
                found = (Pair){find_counterpart(p, &scratch, *suspect, presumption, &is_confirmed),
                               *suspect};
    }
    arena_free(&scratch);
    if (presumption == PRESUME_NOTHING)
        return is_confirmed && have_one_operator(found) ? found : (Pair){0};
    return found.a ? found : (Pair){state_of(&p->b, lost)->designated, lost};
}

// The other ranks have as a rule parted at the same place, and would carry that on into the next
// collective. Returns the pairs of all, which are `found` alone if it is of no one rank.
static Pairs on_each_rank(Pairing *p, Arena *arena, Pair found)
{
    Pairs pairs = {0};
    PUSH(arena, pairs, found);
    Values in_a = value_on_each_rank(&p->a, arena, found.a),
           in_b = value_on_each_rank(&p->b, arena, found.b);
    for (size_t i = 0; i < in_b.count && (!in_a.count || in_a.count == in_b.count); i++) {
        Pair pair = {in_a.count ? in_a.items[i] : found.a, in_b.items[i]};
        const ValueState *state = state_of(&p->b, pair.b);
        if (pair.b == found.b || state->partner || !state->live || !pair.b->producer)
            continue;
        walk_compute(p, pair.b);
        if (holds_tensor(held_by(&p->b, pair.b)) &&
            (state->designated ||
             elements_in(held_by(&p->b, pair.b)) == elements_in(held_by(&p->a, pair.a))))
            PUSH(arena, pairs, pair);
    }
    return pairs;
}

const Value *locate_divergence(Pairing *p, const Value *lost, Presumption presumption)
{
    walk_forget(p);
    Pair found = first_to_differ(p, lost, presumption);
    if (!found.a)
        return NULL;
    found = narrow_to_missing_node(p, found);
    Arena scratch = {0};
    const Value *first = found.b;
    Pairs pairs = on_each_rank(p, &scratch, found);
    EACH (pair, pairs) {
        walk_compute(p, pair->b);
        Judgement j = pair_judge(p, *pair);
        pair_make(p, *pair, &j);
        first = place_of(&p->b, pair->b) < place_of(&p->b, first) ? pair->b : first;
    }
    arena_free(&scratch);
    return first;
}
