// Placing a key that is close to nothing, as a faulty tensor is.
//
// A value is in doubt unless a key that is computed from it has come within rounding. Each key that
// could be such a value is a guess, whether it looks alike or only has the size and the turn. A
// guess is tried by going on from it, and is kept only if that brings later keys near. Queries and
// keys can be wrong together, so guesses are also tried in pairs.
//
// A key that is placed may be misread, too. Its layout may be one that the next kernel did not
// expect, or it may be a later value whose last step was skipped. Those are guesses as well.
#include "judge/bind/port/search.h"

// An engine that rounds coarsely brings no key within rounding. Halving a distance is not chance.
#define LEAST_GAIN_OF_A_GUESS 0.69
// But any tensor at all may do that much for an attention that is off, and ten times is needed.
#define LEAST_GAIN_OF_A_BLIND_GUESS 2.3
// Rotary tables that start at another position leave half of the columns as they were.
#define DISTANCE_OF_A_HARMLESS_PAIR 0.45

enum { MOST_TRIALS = 40, MOST_BLIND_LAYOUTS = 6, MOST_PAIRED = 6 };

// What the keys around a value say of it.
typedef struct Surroundings {
    const Placement *after, *before; // the latest key that it is computed from, and the reverse
    bool is_vouched_for;             // a key that is computed from it is within rounding
    double worst;                    // the distance of the furthest of those
    bool meets_product;              // as its result or its operand, where engines keep tensors
} Surroundings;

typedef struct Guessing {
    PortSearch *s;
    Arena arena;
    Surroundings *around; // by place in the window, of that node's results
    Placements guesses, alike, at_products, harmless;
    Placements best;
    double gain;
    int trials;
} Guessing;

static Surroundings *around(const Guessing *g, const Value *value)
{
    const PortSearch *s = g->s;
    return value->producer && s->tracer.places[value->id] &&
                   stretch_has(s->window, place_of(s, value))
               ? &g->around[place_of(s, value) - s->window.start]
               : NULL;
}

static bool is_product(const Node *node)
{
    return node_has_trait(node, TRAIT_PRODUCT) || node_has_trait(node, TRAIT_SOFTMAX);
}

static const Placement *later_of(const Placement *a, const Placement *b)
{
    return !a || (b && b->source->turn > a->source->turn) ? b : a;
}

static const Placement *earlier_of(const Placement *a, const Placement *b)
{
    return !a || (b && b->source->turn < a->source->turn && b->source->turn != NO_TURN) ? b : a;
}

// What the node's results pass back to its operands.
static Surroundings seen_through(Guessing *g, const Node *node)
{
    PortSearch *s = g->s;
    const Value *result = node_result(node);
    Surroundings seen = *around(g, result);
    Placement *p = node->outputs.count == 1 ? site_of_value(s, result)->placed : NULL;
    if (p) {
        bool is_right = is_within_rounding(s, p, 2);
        seen = (Surroundings){NULL, p, is_right, is_right ? 0 : p->distance};
    }
    seen.is_vouched_for |= s->m->found.by_value[result->id] != NULL;
    seen.meets_product = is_product(node) || (seen.meets_product && moved_by(node));
    return seen;
}

static void survey(Guessing *g)
{
    PortSearch *s = g->s;
    Node *const *nodes = s->m->model->graph->nodes.items;
    g->around = NEW_ARRAY(&g->arena, Surroundings, stretch_length(s->window));
    for (size_t place = s->window.end; place-- > s->window.start;) {
        if (!node_result(nodes[place]))
            continue;
        const Surroundings seen = seen_through(g, nodes[place]);
        EACH_OPERAND (operand, nodes[place]) {
            Surroundings *a = around(g, operand);
            if (a)
                *a = (Surroundings){NULL, earlier_of(a->before, seen.before),
                                    a->is_vouched_for || seen.is_vouched_for,
                                    fmax(a->worst, seen.worst),
                                    a->meets_product || seen.meets_product};
        }
    }
    for (size_t place = s->window.start; place < s->window.end; place++) {
        Surroundings *own = &g->around[place - s->window.start];
        own->meets_product |= is_product(nodes[place]);
        EACH_OPERAND (operand, nodes[place]) {
            const Placement *placed = site_of_value(s, operand)->placed;
            own->after = later_of(own->after, placed               ? placed
                                              : around(g, operand) ? around(g, operand)->after
                                                                   : NULL);
        }
    }
}

static bool is_in_doubt(const Surroundings *a)
{
    return !a->is_vouched_for || a->worst > 0;
}

// How many turns it comes after the bound. 0 if they have no order.
static int64_t turns_after(const Source *source, const Placement *bound)
{
    return bound && bound->source->lane == source->lane && source->turn != NO_TURN &&
                   bound->source->turn != NO_TURN
               ? source->turn - bound->source->turn
               : 0;
}

static Placement *add_guess(Guessing *g, const Placement *p, double priority)
{
    Placement *guess = arena_copy(&g->arena, p, sizeof *p);
    guess->priority = priority;
    guess->is_measured = false;
    guess->distance = INFINITY;
    guess->data = NULL;
    guess->certainty = CERTAINTY_UNTESTED;
    PUSH(&g->arena, g->guesses, guess);
    return guess;
}

static bool is_unusual(const Placement *p)
{
    return p->layout.rows.count || joining_of(p) == JOIN_ADDENDS ||
           (p->cut.is_sliced && !p->source->uses.count);
}

// A later stage of a pipeline has keys of the same shapes, which a step without weights bears out.
static bool is_on_another_rank(const Surroundings *a, const Source *source)
{
    return a->after && a->after->source->lane != source->lane;
}

// From 1 to about 3. The key that comes next is likeliest, at a value near either end of the gap.
static double priority_when_blind(const Guessing *g, const Placement *p, int rank)
{
    const PortSearch *s = g->s;
    const Surroundings *a = around(g, p->value);
    size_t place = place_of(s, p->value),
           ahead = place - (a->after ? place_of(s, a->after->value) : s->window.start),
           behind = a->before ? place_of(s, a->before->value) - place : SIZE_MAX;
    int64_t turns = turns_after(p->source, a->after);
    if (a->before)
        turns = MIN(turns, -turns_after(p->source, a->before));
    return 1 + 0.01 * (double)MIN(ahead, behind) + 0.05 * (double)turns + 0.05 * rank +
           0.2 * (moved_by(p->value->producer) != NULL) + 0.4 * !a->meets_product +
           is_on_another_rank(a, p->source) + 0.4 * is_unusual(p);
}

// Some of a faulty tensor is often right, so the nearer layouts go first even if none is alike.
static void guess_blindly(Guessing *g, const Wanted *own, const Value *value, Source *source)
{
    Placement p = {value, source};
    for (; p.join < source->joins.count && joining_of(&p) != JOIN_ADDENDS; p.join++) {
        int rank = 0;
        EACH (layout, *proposals_for(g->s, value, stack_of(&p))) {
            p.layout = *layout;
            if (rank == MOST_BLIND_LAYOUTS || !placement_complete(g->s, &p) ||

                rival_of(g->s, &p, true))
                continue;
            double distance =
                own ? layout_distance(own, stack_of(&p), layout, FEW_SAMPLES, INFINITY) : 1;
            double priority = priority_when_blind(g, &p, rank++) + fmin(distance, 1) / 2;
            Placement *blind = add_guess(g, &p, priority / (is_as_hinted(g->s, &p) ? 4 : 1));
            if (around(g, value)->meets_product && !is_unusual(&p) && !moved_by(value->producer))
                PUSH(&g->arena, g->at_products, blind);
        }
    }
}

static void guess(Guessing *g, const Value *value, Source *source)
{
    PortSearch *s = g->s;
    const Surroundings *a = around(g, value);
    bool is_in_turn = turns_after(source, a->after) >= 0 && turns_after(source, a->before) <= 0;
    // A module's input may be recorded when the module ends.
    if ((!is_in_turn && (!is_in_doubt(a) || (a->before && a->worst <= DISTANCE_CLOSE))) ||
        !has_proposals(s, value, source))
        return;
    EACH (refused, site_of_value(s, value)->refused)
        if (*refused == source)
            return;
    const Wanted *own = own_value(s, value);
    Placement p = {value, source};
    if (own && own->is_blank)
        return;
    if (is_in_turn && is_in_doubt(a) && site_of_value(s, value)->is_activation)
        guess_blindly(g, own, value, source);
    if (!own || !nearest_layout(s, own, &p, DISTANCE_ALIKE) ||
        layout_distance(own, stack_of(&p), &p.layout, MANY_SAMPLES, DISTANCE_ALIKE) >
            DISTANCE_ALIKE)
        return;
    if (is_in_doubt(a)) {
        bool is_ahead = !stretch_has(s->settling, place_of(s, value));
        Placement *alike = add_guess(
            g, &p,
            fmin(0.99, p.distance + 0.2 * (is_ahead + !is_in_turn + is_on_another_rank(a, source) +
                                           !a->meets_product + is_unusual(&p))));
        PUSH(&g->arena, g->alike, alike);
    } else if (p.distance <= DISTANCE_OF_A_HARMLESS_PAIR && !rival_of(s, &p, false)) {
        p.priority = p.distance;
        PUSH(&g->arena, g->harmless, arena_copy(&g->arena, &p, sizeof p));
    }
}

// Its layout may be a mistake, of which the next kernel knew nothing. So may the sum of the ranks'.
static void guess_as_it_is(Guessing *g, const Placement *placed)
{
    for (const Placement *copy = placed->next; copy; copy = copy->next)
        placed =
            copy->source->lane == placed->source->lane && copy->source->turn > placed->source->turn
                ? copy
                : placed;
    Placement p = {placed->value, placed->source, .layout = placed->layout};
    if (joining_of(placed) == JOIN_RANKS) {
        if (!placed->cut.is_permuted || placed->cut.is_sliced || placed->cut.shards > 1)
            return;
        const Layouts *usual = proposals_for(g->s, p.value, stack_of(&p));
        EACH (layout, *usual) {
            p.layout = *layout;
            if (!layout->rows.count && !layouts_equal(layout, &placed->layout) &&
                placement_complete(g->s, &p) && p.cut.shards == 1 && !p.cut.is_interleaved)
                add_guess(g, &p, 0.9);
        }
        p.layout = layout_as_it_is(&placed->cut.shard);
        p.layout.rows = placed->layout.rows;
    }
    if (joining_of(placed) <= JOIN_SUM && placement_complete(g->s, &p))
        add_guess(g, &p, 0.9);
}

// A norm that lacks its gain is just what our own is before the gain. A product is a place where
// engines stop, so a key that is one is taken to be no more.
static void guess_later(Guessing *g, const Placement *placed, const Value *value)
{
    const Node *node = placed->value->producer;
    Placement p = {value, placed->source, placed->join, placed->layout};
    if (around(g, value)->after == placed && around(g, value)->worst > 0 && !is_product(node) &&
        !is_product(value->producer) &&
        (node->scope == value->producer->scope || node_has_trait(node, TRAIT_LOOKUP)) &&
        shapes_equal(&g->s->m->shapes[value->id], &g->s->m->shapes[placed->value->id]) &&
        placement_complete(g->s, &p))
        add_guess(g, &p, 0.8);
}

// The engine may have changed the value after that key, in a step that the graph lacks.
static void guess_superseded(Guessing *g, const Placement *placed, Sources near)
{
    const Placement *follower = around(g, placed->value)->before;
    EACH (each, near) {
        Source *source = *each;
        Placement p = {placed->value, source, placed->join, placed->layout};
        if (source->lane == placed->source->lane && !source->uses.count && !placed->join &&
            turns_after(source, placed) > 0 && turns_after(source, follower) < 0 &&
            shapes_equal(&source->claim->key->data->view.shape, &stack_of(placed)->views->shape) &&
            placement_complete(g->s, &p))
            add_guess(g, &p, 2);
    }
}

static bool has_doubt_to_settle(const Guessing *g)
{
    EACH (value, g->s->values)
        if (stretch_has(g->s->settling, place_of(g->s, *value)) && is_in_doubt(around(g, *value)))
            return true;
    return false;
}

static bool is_slice_of_placed(const PortSearch *s, const Value *value)
{
    const Value *whole = moved_by(value->producer);
    whole = whole && whole->producer ? site_of_value(s, whole)->origin : NULL;
    return whole && shape_count(&s->m->shapes[value->id]) < shape_count(&s->m->shapes[whole->id]) &&
           (site_of_value(s, whole)->placed || is_slice_of_placed(s, whole));
}

// Of the keys with the same elements, the first is enough: the others will be its copies.
static Sources sources_to_guess(Guessing *g)
{
    Sources near = sources_near(g->s, &g->arena), open = {0};
    Map seen = {0};
    EACH (source, near) {
        if ((*source)->lane->follows || !(*source)->claim->sketch.is_float ||
            !has_room(g->s, *source))
            continue;
        bool *is_seen =
            map_get_or_new_at(&g->arena, &seen, digest_in_any_order(*source), sizeof(bool));
        if (!*is_seen || (*source)->hint)
            PUSH(&g->arena, open, *source);
        *is_seen = true;
    }
    return open;
}

static void gather_guesses(Guessing *g)
{
    PortSearch *s = g->s;
    Sources near = sources_to_guess(g);
    bool looks_ahead = has_doubt_to_settle(g);
    EACH (value, s->values) {
        const Placement *placed = site_of_value(s, *value)->placed;
        const Surroundings *a = around(g, *value);
        if (!dtype_is_float((*value)->type.dtype) ||
            (!looks_ahead && !stretch_has(s->settling, place_of(s, *value))))
            continue;
        if (placed) {
            if (a->worst > DISTANCE_CLOSE) {
                guess_as_it_is(g, placed);
                guess_superseded(g, placed, near);
            }
            continue;
        }
        if (is_slice_of_placed(s, *value))
            continue;
        if (a->after)
            guess_later(g, a->after, *value);
        EACH (source, near)
            guess(g, *value, *source);
    }
}

static int by_priority(const void *first, const void *second)
{
    const Placement *a = *(Placement *const *)first, *b = *(Placement *const *)second;
    if (a->priority != b->priority)
        return ORDER_OF(a->priority, b->priority);
    return a->source != b->source ? compare_sources(a->source, b->source)
                                  : ORDER_OF(a->value->id, b->value->id);
}

static bool go_together(const Placement *a, const Placement *b)
{
    bool share_a_key = false;
    for (int i = 0; member_of(a, i); i++)
        for (int j = 0; member_of(b, j); j++)
            share_a_key |= member_of(a, i) == member_of(b, j);
    return a->value != b->value && !(share_a_key && may_overlap(a, b));
}

// Returns whether the search for guesses is over.
static bool try_guesses(Guessing *g, Placement *const *guesses, size_t count, double least_gain)
{
    PortSearch *s = g->s;
    if (g->trials++ >= 3 * MOST_TRIALS || s->spare_trials-- <= 0)
        return true;
    Placements added = {arena_copy(&g->arena, (const void *)guesses, count * sizeof *guesses),
                        count};
    bool displaces = false;
    EACH (guess, added)
        displaces |= rival_of(s, *guess, false) != NULL;
    Effect effect = effect_of_placing(s, added);
    if (effect.is_decisive || (!displaces && effect.gain > least_gain &&
                               (least_gain < LEAST_GAIN_OF_A_BLIND_GUESS || effect.brings_close) &&
                               (!g->best.count || effect.gain > g->gain))) {
        g->best = added;
        g->gain = effect.gain;
    }
    return effect.is_decisive;
}

static bool try_pairs(Guessing *g, Placements guesses, double least_gain)
{
    SORT(guesses, by_priority);
    for (size_t j = 1; j < MIN(guesses.count, MOST_PAIRED); j++)
        for (size_t i = 0; i < j; i++)
            if (go_together(guesses.items[i], guesses.items[j]) &&
                try_guesses(g, (Placement *[]){guesses.items[i], guesses.items[j]}, 2, least_gain))
                return true;
    return false;
}

// If together they are decisive, only those are kept that are needed for that.
static bool try_all_alike(Guessing *g)
{
    Placements all = {0};
    EACH (guess, g->alike) {
        bool fits = true;
        EACH (other, all)
            fits &= go_together(*guess, *other);
        if (fits)
            PUSH(&g->arena, all, *guess);
    }
    if (all.count <= 2 || !try_guesses(g, all.items, all.count, LEAST_GAIN_OF_A_GUESS))
        return false;
    for (size_t i = g->best.count; i-- > 0 && g->best.count > 1;) {
        Placements fewer = {0};
        EACH (guess, g->best)
            if (guess != g->best.items + i)
                PUSH(&g->arena, fewer, *guess);
        if (effect_of_placing(g->s, fewer).is_decisive)
            g->best = fewer;
    }
    return true;
}

// Unless it is decisive.
static double least_gain_of(const Placement *guess)
{
    int doubts = (guess->priority >= 1) + is_unusual(guess);
    return doubts == 2 ? INFINITY : doubts ? LEAST_GAIN_OF_A_BLIND_GUESS : LEAST_GAIN_OF_A_GUESS;
}

static bool try_singles(Guessing *g, bool are_blind)
{
    int tried = 0;
    EACH (guess, g->guesses)
        if (((*guess)->priority >= 1) == are_blind && tried++ < MOST_TRIALS &&
            try_guesses(g, guess, 1, least_gain_of(*guess)))
            return true;
    return false;
}

bool place_a_far_key(PortSearch *s)
{
    Guessing g = {s};
    survey(&g);
    gather_guesses(&g);
    SORT(g.guesses, by_priority);
    bool is_over = try_singles(&g, false) || try_pairs(&g, g.alike, LEAST_GAIN_OF_A_GUESS) ||
                   try_all_alike(&g) || try_singles(&g, true) ||
                   try_pairs(&g, g.at_products, INFINITY);
    // Two faults may cancel, as when queries and keys are both turned too far.
    if (!is_over && !g.best.count)
        try_pairs(&g, g.harmless, -LEAST_GAIN_OF_A_GUESS);
    EACH (guess, g.best) {
        *guess = arena_copy(s->arena, *guess, sizeof **guess);
        (*guess)->certainty = g.best.count == 1 ? CERTAINTY_FIRM : CERTAINTY_UNTESTED;
        (*guess)->is_measured = false;
        (*guess)->distance = INFINITY;
    }
    place_instead(s, g.best);
    bool has_placed = g.best.count;
    if (has_placed)
        s->spare_trials = MAX(s->spare_trials, 0) + g.trials;
    arena_free(&g.arena);
    return has_placed;
}
