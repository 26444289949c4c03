// Which links are firm: those that are too close to be of two different values, and those that a
// rule gives which other layers bear out.
//
// Each kind helps the other. Where A computes in fewer bits, or has a small fault in every layer,
// the first layer's rules show how far the later ones have drifted. Links that are no further off
// than that are then firm too, and their rules lead back to the first layer.
#include "judge/compare/search/search.h"

#include <inttypes.h>

// A few operators in a row leave two healthy runs this far apart, in roundings of the narrower.
#define ROUNDINGS 6.0
// From one tensor to the next, error grows by less than this.
#define GROWTH_OF_DRIFT 4.0

enum { ROUNDS = 3 };

// That a family of A is one of B, in the same layer or its neighbour, under one layout.
typedef struct LayerRule {
    Link example;
    Links hits; // that the numbers alone have made firm
    size_t layers;
} LayerRule;

// What the numbers alone say of one rank.
typedef struct Agreement {
    size_t end; // the turn after its last firm link
    double drift;
} Agreement;

static Agreement *agreement_of(PairSearch *s, Map *agreements, const Item *a)
{
    return map_get_or_new_at(s->arena, agreements, (uint64_t)a->rank, sizeof(Agreement));
}

// One of several ranks that agrees in no layer may have been given other inputs.
static bool stands_apart(PairSearch *s, Map *agreements, const Item *a)
{
    return a->earlier_peers + a->stacks[UNION_RANKS].count > 1 &&
           !agreement_of(s, agreements, a)->end;
}

void take_seats(PairSearch *s, const Link *link, const Link *holder)
{
    const Item *member;
    for (int i = 0; (member = link_member(link, i)); i++)
        seat_of(s, link, member->rank)->firm = holder;
}

static const Link *holder_of_seat(PairSearch *s, const Link *link)
{
    const Item *member;
    for (int i = 0; (member = link_member(link, i)); i++)
        if (seat_of(s, link, member->rank)->firm)
            return seat_of(s, link, member->rank)->firm;
    return NULL;
}

// An addend may well be a value of its own too.
bool link_is_displaced(PairSearch *s, const Link *link)
{
    EACH (other, link->a->links)
        if (is_firm(*other) && (*other)->joining != UNION_ADDENDS &&
            link->joining != UNION_ADDENDS && cuts_overlap(&(*other)->cut, &link->cut))
            return true;
    return holder_of_seat(s, link);
}

static int by_turn(const void *first, const void *second)
{
    const Link *x = *(Link *const *)first, *y = *(Link *const *)second;
    return x->a->turn != y->a->turn ? ORDER_OF(x->a->turn, y->a->turn)
           : x->a != y->a           ? ORDER_OF(x->a->place, y->a->place)
           : x->b != y->b           ? ORDER_OF(x->b->place, y->b->place)
                                    : ORDER_OF(x->joining, y->joining);
}

static void trust_close_links(PairSearch *s, Map *agreements)
{
    double drift = 0;
    SORT(s->links, by_turn);
    EACH (each, s->links) {
        Link *link = *each;
        const Link *holder = holder_of_seat(s, link);
        if (link->basis == BASIS_NEAR && !link->is_dropped &&
            (!holder || holder->basis == BASIS_NUMBERS) &&
            link->distance <= fmin(DISTANCE_CLOSE, fmax(ROUNDINGS * link_rounding(link),
                                                        GROWTH_OF_DRIFT * drift))) {
            link->basis = BASIS_NUMBERS;
            take_seats(s, link, link);
        }
        drift = is_firm(link) ? fmax(drift, link->distance) : drift;
        const Item *member;
        for (int i = 0; link->basis == BASIS_NUMBERS && link->b->layer != NO_LAYER &&
                        (member = link_member(link, i));
             i++) {
            Agreement *own = agreement_of(s, agreements, member);
            *own = (Agreement){member->turn + 1, fmax(own->drift, link->distance)};
        }
    }
}

static void add_to_rule(PairSearch *s, Map *rules, Link *link)
{
    int64_t shift = link->b->layer - link->a->layer;
    bool has_layers = link->a->layer != NO_LAYER;
    // Names such as node_17 have a number that is no layer.
    if (has_layers && (link->b->layer == NO_LAYER || shift < -1 || shift > 1))
        return;
    LayerRule *rule =
        map_get_or_new(s->arena, rules,
                       arena_format(s->arena, "%s\n%s\n%" PRId64 " %d %" PRId64 " %" PRIx64,
                                    link->a->family, link->b->family, shift, link->joining,
                                    link->layout.digits.offset, link->a->type),
                       sizeof *rule);
    rule->example = rule->hits.count ? rule->example : *link;
    rule->layers +=
        !rule->hits.count || rule->hits.items[rule->hits.count - 1]->a->layer != link->a->layer;
    PUSH(s->arena, rule->hits, link);
}

// One pair of names may share a number by chance, but hardly two families.
static bool are_numbers_layers(const Map *rules)
{
    const Item *first = NULL;
    EACH (entry, *rules) {
        const Item *a = ((const LayerRule *)entry->value)->example.a;
        if (a->layer != NO_LAYER && first && !same(first->family, a->family))
            return true;
        first = a->layer == NO_LAYER ? first : a;
    }
    return false;
}

// False if the rule says nothing of `a`, or the numbers have shown something else.
static bool apply_rule(PairSearch *s, const LayerRule *rule, Item *a, Link *link)
{
    const Link *example = &rule->example;
    const Item *b =
        item_in_layer(&s->b, example->b, example->b->layer + a->layer - example->a->layer);
    if (!b || a->is_named || b->is_named || a->type != example->a->type ||
        b->type != example->b->type ||
        (example->cut.shards > 1 && a->earlier_peers != example->a->earlier_peers))
        return false;
    *link = (Link){a, b->original, example->joining, example->layout, .basis = BASIS_RULE};
    return link_complete(s, link) && !link_is_displaced(s, link);
}

// A fault spoils what follows. So where the rule gives a pair that is far off, and the two sides
// agree again later, that speaks against the rule: a query is its own rotation in some layers only.
static void carry_rule(PairSearch *s, const LayerRule *rule, Map *agreements, bool knows_layers)
{
    const Items *family = map_get(&s->a.families, rule->example.a->family);
    VEC(Link) carried = {0};
    Arena scratch = {0};
    size_t against = 0;
    EACH (a, *family) {
        const Agreement *agreement = agreement_of(s, agreements, *a);
        Link link;
        if (stands_apart(s, agreements, *a) || !apply_rule(s, rule, *a, &link))
            continue;
        bool is_replica = (*a)->layer == rule->example.a->layer,
             is_belied = !is_replica && (*a)->turn < agreement->end &&
                         link.distance > GROWTH_OF_DRIFT * agreement->drift,
             // The last of a list of hidden states is after the final norm.
            is_last = !item_in_layer(&s->b, rule->example.b, link.b->layer + 1);
        against += is_belied;
        if (!(is_belied && is_last) &&
            (is_replica || knows_layers || rule->layers > 1 || link.distance <= DISTANCE_ALIKE))
            PUSH(&scratch, carried, link);
    }
    if (against < rule->hits.count) {
        EACH (link, carried)
            if (!link_is_displaced(s, link))
                take_seats(s, link, link_add(s, link));
    } else {
        EACH (hit, rule->hits)
            if ((*hit)->distance > ROUNDINGS * link_rounding(*hit)) {
                (*hit)->basis = BASIS_NEAR;
                take_seats(s, *hit, NULL);
            }
    }
    arena_free(&scratch);
}

// What the engine returned is held against what the original did, however far off it is. But
// a slice or several rows might be anything, such as the last tokens of as many requests.
static void link_results(PairSearch *s, Map *agreements)
{
    Item *a = s->a.result, *b = s->b.result;
    if (!a || !b || a->is_named || b->is_named || b->original->is_settled)
        return;
    Link link = {a->members[UNION_RANKS][-a->earlier_peers], b->original, .basis = BASIS_RESULT};
    if (!link_nearest(s, &link, INFINITY) ||
        ((link.cut.is_sliced || link.layout.rows.count > 1) && link.distance > DISTANCE_ALIKE))
        return;
    for (int peer = 0; peer <= a->earlier_peers; peer++) {
        link.a = a->members[UNION_RANKS][peer - a->earlier_peers];
        if (!(peer && stands_apart(s, agreements, link.a)) && link_complete(s, &link) &&
            !link_is_displaced(s, &link))
            take_seats(s, &link, link_add(s, &link));
    }
}

bool mark_settled(PairSearch *s)
{
    bool has_floats = false;
    Item *member;
    EACH (link, s->links)
        for (int i = 0; is_firm(*link) && (member = link_member(*link, i)); i++) {
            (*link)->b->is_settled = true;
            member->is_settled |= (*link)->joining != UNION_ADDENDS;
            has_floats |= dtype_is_float(member->wanted.view.dtype);
        }
    return has_floats;
}

void settle_links(PairSearch *s)
{
    Map agreements = {0};
    for (int round = 0; round < ROUNDS; round++) {
        Map rules = {0};
        trust_close_links(s, &agreements);
        EACH (link, s->links)
            if ((*link)->basis == BASIS_NUMBERS)
                add_to_rule(s, &rules, *link);
        bool knows_layers = are_numbers_layers(&rules);
        EACH (rule, rules)
            carry_rule(s, rule->value, &agreements, knows_layers);
    }
    // With no float in common, the two may be of different models.
    if (mark_settled(s)) {
        link_results(s, &agreements);
        mark_settled(s);
    }
}
