// Finding where two graphs part. A faulty value is like nothing in A, so its counterpart cannot be
// found by its elements. But if B goes on from the right one, later values agree again.
#include "ir/schema/schema.h"
#include "judge/equiv/pairer.h"

enum { MOST_SUSPECTS = 96, MOST_GUESSES = 16, GUESSING_REACH = 256 };
// A probe ends after so many nodes that it reaches, that could confirm it, or that it passes over.
enum { MOST_REACHED = 48, MOST_CHANCES = 8, MOST_PASSED = 4096 };

typedef enum Support {
    SUPPORT_NONE,
    SUPPORT_WEAK,  // a function of the guess alone agrees, as it would in any layer
    SUPPORT_STRONG // an output agrees, or what mixes the guess with another tensor
} Support;

typedef struct Reach {
    const Pairer *p;
    bool reached, mixed;
} Reach;

static void note_operand(void *context, Value **use)
{
    Reach *reach = context;
    const Side *b = &reach->p->b;
    const Entry *entry = entry_of(b, *use);
    const Held *held = entry->stand_in ? entry->stand_in : held_by(b, *use);
    Shape shape = held ? held->value.view.shape : (*use)->type.shape;
    if (entry->probe == reach->p->probes)
        reach->reached = true;
    else if (!held || dtype_is_float(held->traits.dtype))
        reach->mixed |= !shape_is_static(&shape) || shape_count(&shape) > 1;
}

static void note_operand_in_a(void *context, Value **use)
{
    Reach *reach = context;
    reach->reached |= entry_of(&reach->p->a, *use)->probe == reach->p->probes;
}

// An agreement says something of the guess only if A's value is computed from that, too.
static bool follows_from_guess(Pairer *p, const Value *a)
{
    Arena scratch = {0};
    Reach reach = {p};
    Ancestry region = side_trace(&p->a, &scratch, a);
    EACH (node, region.nodes)
        node_each_use(*node, note_operand_in_a, &reach);
    arena_free(&scratch);
    if (reach.reached)
        entry_of(&p->a, a)->probe = p->probes;
    return reach.reached;
}

static Support support_from(Pairer *p, const Value *result, bool mixed)
{
    const Schema *op = schema_of(result->producer->op);
    const Entry *entry = entry_of(&p->b, result);
    if (!entry->partner || !follows_from_guess(p, entry->partner))
        return SUPPORT_NONE;
    return entry->designated == entry->partner             ? SUPPORT_STRONG
           : node_has_trait(result->producer, TRAIT_MOVES) ? SUPPORT_NONE
           : mixed || !op                                  ? SUPPORT_STRONG
                                                           : SUPPORT_WEAK;
}

// Walks the node if the probe reaches a result of it that has no partner.
static Support probe_node(Pairer *p, const Node *node, int *reached, int *chances)
{
    Reach reach = {p};
    node_each_use(node, note_operand, &reach);
    size_t first = p->undos.count;
    EACH (output, node->outputs) {
        Entry *entry = *output ? entry_of(&p->b, *output) : NULL;
        if (!reach.reached || !entry || !entry->live || entry->partner)
            continue;
        pair_save(p, (Pair){NULL, *output});
        entry->probe = p->probes;
    }
    size_t end = p->undos.count;
    if (first == end)
        return SUPPORT_NONE;
    ++*reached;
    *chances += reach.mixed;
    walk_node(p, node);
    Support best = SUPPORT_NONE;
    for (size_t i = first; i < end; i++) {
        Support support = support_from(p, p->undos.items[i].pair.b, reach.mixed);
        best = MAX(best, support);
    }
    return best;
}

static Support probe(Pairer *p, Pair guess)
{
    const Nodes *nodes = &p->b.model->graph->nodes;
    walk_compute(p, guess.b);
    p->probing = true;
    pair_make(p, guess, NULL);
    entry_of(&p->a, guess.a)->probe = entry_of(&p->b, guess.b)->probe = ++p->probes;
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

typedef struct Guess {
    const Value *value;
    double distance;
} Guess;

typedef struct Guesses {
    Guess items[MOST_GUESSES];
    size_t count;
} Guesses;

static bool is_open(const Pairer *p, const Value *a)
{
    const Entry *entry = entry_of(&p->a, a);
    return a->producer && entry->live && !entry->partner && !entry->covered;
}

static const Value *first_operand(const Node *node)
{
    return node && node->args.count && node->args.items->kind == ARG_VALUE ? node->args.items->value
                                                                           : NULL;
}

// FX numbers its names by operator, so they mean little unless the two read the same.
static bool is_named_by_chance(const Pairer *p, const Value *a, const Value *b)
{
    const Value *in_a = first_operand(a->producer), *in_b = first_operand(b->producer);
    return p->a.model->dialect == DIALECT_FX && in_a && in_b && !same(in_a->name, in_b->name) &&
           entry_of(&p->b, in_b)->partner != in_a;
}

// The namesake, and then the first values of this size that A has not accounted for.
static Guesses guess_counterparts(Pairer *p, const Value *b)
{
    Guesses guesses = {0};
    const Entry *entry = entry_of(&p->b, b);
    const Held *held = held_by(&p->b, b);
    const Value *namesake = namesake_in_a(p, b);
    Sketch sketch = holds_tensor(held) ? sketch_of_held(held) : (Sketch){-1};
    if (!held && shape_is_static(&b->type.shape) && shape_validate(&b->type.shape, &(Error){0}))
        sketch = (Sketch){shape_count(&b->type.shape), dtype_is_float(b->type.dtype)};
    if (namesake && is_open(p, namesake)) {
        const Sketch *its = entry_of(&p->a, namesake)->sketch;
        Guess guess = {namesake, its ? sketch_distance(its, &sketch) : INFINITY};
        if (!isinf(guess.distance) || !is_named_by_chance(p, namesake, b))
            guesses.items[guesses.count++] = guess;
    }

    Listings ahead = reference_around(p, sketch.count, entry->stretch.cursor, 0, GUESSING_REACH);
    EACH (listing, ahead) {
        const Entry *a = entry_of(&p->a, listing->value);
        Guess guess = {listing->value, sketch_distance(a->sketch, &sketch)};
        bool has_nearer_match = !entry->blocked && 2 * a->nearest < guess.distance;
        if (guesses.count < MOST_GUESSES && guess.value != namesake && is_open(p, guess.value) &&
            !isinf(guess.distance) && !has_nearer_match &&
            !(b->data && sketch.count == 1 && a->varies))
            guesses.items[guesses.count++] = guess;
    }
    return guesses;
}

// Less than strong evidence will do where it is known that something differs.
static const Value *find_counterpart(Pairer *p, const Value *b, bool surely_differs)
{
    walk_compute(p, b);
    const Entry *entry = entry_of(&p->b, b);
    Guesses guesses = guess_counterparts(p, b);
    const Value *likely = NULL;
    EACH (guess, guesses) {
        Support support = probe(p, (Pair){guess->value, b});
        if (support == SUPPORT_STRONG)
            return guess->value;
        bool is_namesake = guess->value == namesake_in_a(p, b);
        bool may_differ = surely_differs || guess->distance <= p->near || entry->blocked;
        if (!likely && may_differ && (is_namesake || support))
            likely = guess->value;
    }
    return likely;
}

typedef struct Sources {
    const Side *side;
    Arena *arena;
    Values paired, weights; // the second are those without a partner
} Sources;

static void note_source(void *context, Value **use)
{
    Sources *sources = context;
    const Entry *entry = entry_of(sources->side, *use);
    bool is_settled =
        entry->designated || (entry->judgement && entry->judgement->verdict != VERDICT_OK);
    Values *list = entry->partner ? &sources->paired : &sources->weights;
    if (is_settled || (entry->partner ? !(*use)->producer : !(*use)->data))
        return;
    EACH (listed, *list)
        if (*listed == *use)
            return;
    PUSH(sources->arena, *list, *use);
}

// B may lack a step, such as an activation. The value that it goes on from then agrees with one of
// A's, and should have been a later one.
static Pair narrow_to_missing_step(Pairer *p, Pair found)
{
    Arena scratch = {0};
    Ancestry in_a = side_trace(&p->a, &scratch, found.a),
             in_b = side_trace(&p->b, &scratch, found.b);
    Sources sources = {&p->b, &scratch};
    if (in_b.nodes.count)
        node_each_use(in_b.nodes.items[0], note_source, &sources);
    Pair narrowed = found;
    for (size_t i = 0; i + 1 < MIN(in_a.values.count, MOST_GUESSES) && narrowed.a == found.a; i++)
        EACH (source, sources.paired) {
            Pair guess = {in_a.values.items[i], *source};
            const Held *its = held_by(&p->a, guess.a), *own = entry_of(&p->b, guess.b)->stand_in;
            if (narrowed.a == found.a && holds_tensor(its) && holds_tensor(own) &&
                shape_count(&its->value.view.shape) == shape_count(&own->value.view.shape) &&
                probe(p, guess) == SUPPORT_STRONG)
                narrowed = guess;
        }
    arena_free(&scratch);
    return narrowed;
}

static Pair first_to_differ(Pairer *p, const Value *lost, bool surely_differs)
{
    Arena scratch = {0};
    Ancestry region = side_trace(&p->b, &scratch, lost);
    Pair found = {0};
    for (size_t i = 0; i < MIN(region.values.count, MOST_SUSPECTS) && !found.a; i++) {
        Sources sources = {&p->b, &scratch};
        Value *value = region.values.items[i];
        if (value->producer)
            node_each_use(value->producer, note_source, &sources);
        if (!entry_of(&p->b, value)->designated)
            PUSH(&scratch, sources.weights, value);
        EACH (suspect, sources.weights)
            if (!found.a)
                found = (Pair){find_counterpart(p, *suspect, surely_differs), *suspect};
    }
    arena_free(&scratch);
    return found;
}

const Value *locate_divergence(Pairer *p, const Value *lost, bool surely_differs)
{
    walk_forget(p);
    Pair found = first_to_differ(p, lost, surely_differs);
    if (!found.a)
        found = (Pair){entry_of(&p->b, lost)->designated, lost};
    if (!found.a)
        return NULL;
    found = narrow_to_missing_step(p, found);
    walk_compute(p, found.b);
    Judgement j = pair_judge(p, found);
    pair_make(p, found, &j);
    return found.b;
}
