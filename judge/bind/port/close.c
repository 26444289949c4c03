// Placing the keys that are close to a value of the window.
//
// All candidates of a round compete, and the best go first. So a key takes the value that it is,
// and not an earlier one that it is near. The window is then computed from those keys, which may
// bring more of them close. A value has one key to go on from, and any more must be copies of that.
#include "judge/bind/port/search.h"

// A cast to the key's own dtype is the likelier of two values with the same elements, and so is the
// one that its name suggests.
#define PENALTY 2.0
// A copy in a narrower dtype is one rounding off, where the distance of rounding allows several.
#define SHARE_OF_A_CAST 0.6
// Half of a head is near what it was before a rotation that turns that half slowly.
#define ROUNDINGS_OF_A_PART 2.0

enum { KEYS_BEYOND_THE_LAST = 8, KEYS_BEFORE_THE_NEXT = 32 };

typedef struct Round {
    PortSearch *s;
    Arena arena;
    Sources sources;
    Placements candidates;
    bool grows;
} Round;

static bool is_usable(PortSearch *s, Placement *p)
{
    // A table that holds each column twice could be made of two ranks' replicas of half of it.
    return placement_complete(s, p) && !rival_of(s, p, false) &&
           (p->cut.shards == 1 || can_be_added(member_of(p, 0), member_of(p, 1)));
}

bool nearest_layout(PortSearch *s, const Wanted *wanted, Placement *p, double most)
{
    Placement trial = {p->value, p->source};
    bool is_found = false;
    for (; trial.join < p->source->joins.count; trial.join++) {
        const Stack *stack = stack_of(&trial);
        EACH (layout, *proposals_for(s, p->value, stack)) {
            // A part is right whenever the whole is, and a second addend may be negligible.
            if (is_found && p->distance <= DISTANCE_CLOSE &&
                (layout->rows.count || joining_of(&trial) == JOIN_ADDENDS) &&
                p->distance <= 4 * rounding_of(s, p))
                break;
            trial.distance = layout_distance(wanted, stack, layout, FEW_SAMPLES, most);
            // Where one rank has it all, the others' zeros are still its addends, and no replicas.
            if (trial.distance > most || (is_found && trial.distance > p->distance) ||
                (is_found && trial.distance == p->distance && joining_of(&trial) != JOIN_SUM))
                continue;
            trial.layout = *layout;
            if (placement_complete(s, &trial) && !rival_of(s, &trial, most > DISTANCE_CLOSE)) {
                *p = trial;
                is_found = true;
            }
        }
    }
    return is_found;
}

static bool is_refused(const PortSite *site, const Source *source)
{
    EACH (refused, site->refused)
        if (*refused == source)
            return true;
    return false;
}

static double distance_of_a_copy(const Placement *first, const Placement *copy)
{
    DType a = stack_of(first)->views->dtype, b = stack_of(copy)->views->dtype;
    if (MIN(dtype_traits(a).bits, dtype_traits(b).bits) < 16 && a != b)
        return -1; // quantised, which is no copy
    return a == b && !stack_of(first)->is_sum && !stack_of(copy)->is_sum
               ? 0
               : SHARE_OF_A_CAST * fmax(distance_of_rounding(a), distance_of_rounding(b));
}

static void consider(Round *r, const Value *value, Source *source)
{
    PortSearch *s = r->s;
    const PortSite *site = site_of_value(s, value);
    const Stack *stack = &source->joins.items[0].stack;
    bool is_float = dtype_is_float(value->type.dtype);
    if (is_float != dtype_is_float(stack->views->dtype) || is_refused(site, source) ||
        (r->grows ? shape_count(&s->m->shapes[value->id]) > stack->size * stack->count
                  : !has_proposals(s, value, source)))
        return;
    const Wanted *wanted = site->placed ? taken_value(s, value) : own_value(s, value);
    Placement p = {value, source};
    if (!wanted || wanted->is_blank ||
        !(r->grows ? layout_grow(wanted, stack, s->packing, &p.layout) && is_usable(s, &p)
                   : nearest_layout(s, wanted, &p, DISTANCE_CLOSE)))
        return;
    double most = site->placed            ? distance_of_a_copy(site->placed, &p)
                  : !is_float             ? 0
                  : is_part_at_a_part(&p) ? ROUNDINGS_OF_A_PART * rounding_of(s, &p)
                                          : DISTANCE_CLOSE;
    p.distance = layout_distance(wanted, stack_of(&p), &p.layout, MANY_SAMPLES, most);
    p.is_measured = true;
    if (p.distance > most)
        return;
    p.priority = (p.distance + rounding_of(s, &p) / 4) * (is_as_hinted(s, &p) ? 1 : PENALTY) *
                 (value->type.dtype == stack->views->dtype ? 1 : PENALTY);
    // Moving elements changes none, so a key that is rounded further has more likely been computed.
    if (moved_by(value->producer) && p.distance > distance_of_rounding(stack->views->dtype))
        p.priority *= PENALTY;
    p.certainty = site->placed ? CERTAINTY_FIRM : CERTAINTY_UNTESTED;
    PUSH(&r->arena, r->candidates, arena_copy(&r->arena, &p, sizeof p));
}

// A slice of a value matches wherever the whole does, so the larger goes first.
static int by_merit(const void *first, const void *second)
{
    const Placement *a = *(Placement *const *)first, *b = *(Placement *const *)second;
    int64_t size_a = shape_count(&a->layout.digits.shape),
            size_b = shape_count(&b->layout.digits.shape);
    if (size_a != size_b)
        return ORDER_OF(size_b, size_a);
    if (a->priority != b->priority)
        return ORDER_OF(a->priority, b->priority);
    if (a->value != b->value)
        return ORDER_OF(a->value->id, b->value->id);
    return compare_sources(a->source, b->source);
}

static void learn_from(PortSearch *s, const Placement *p)
{
    const Cut *cut = &p->cut;
    int outer = 0;
    while (outer < cut->whole.rank - 1 && cut->whole.dims[outer] == 1)
        outer++;
    if (outer < cut->whole.rank - 1 && cut->start[outer])
        s->packing = (Packing){cut->whole.dims[outer], cut->start[outer]};
    const Source *first = site_of_value(s, p->value)->placed->source;
    Source *member;
    for (int i = 0; (member = member_of(p, i)); i++)
        member->lane->follows |=
            member->peers == first->peers && member->lane->rank > first->lane->rank;
}

static bool place_candidates(Round *r)
{
    PortSearch *s = r->s;
    bool has_placed = false;
    SORT(r->candidates, by_merit);
    EACH (each, r->candidates) {
        Placement *p = *each;
        if (p->source->is_waiting || rival_of(s, p, false))
            continue;
        if (site_of_value(s, p->value)->placed && p->certainty == CERTAINTY_UNTESTED) {
            p->source->is_waiting = true;
            continue;
        }
        p = arena_copy(s->arena, p, sizeof *p);
        p->is_measured = site_of_value(s, p->value)->is_computed;
        add_placement(s, p);
        learn_from(s, p);
        has_placed = true;
    }
    return has_placed;
}

// Growing costs more, so it is not tried on the keys of layers to come.
static bool is_worth_growing(const Source *source, bool is_ordered)
{
    const Sources *lane = &source->lane->sources;
    size_t from = source->position - MIN(source->position, KEYS_BEYOND_THE_LAST);
    if (!is_ordered || source->position <= source->lane->first_near + KEYS_BEYOND_THE_LAST)
        return true;
    for (size_t i = from; i < MIN(lane->count, source->position + KEYS_BEFORE_THE_NEXT); i++)
        if (lane->items[i]->uses.count)
            return true;
    return false;
}

static bool run_round(PortSearch *s, bool grows)
{
    Round r = {s, .grows = grows};
    r.sources = sources_near(s, &r.arena);
    EACH (each, r.sources) {
        Source *source = *each;
        if (is_used_up(source) || (grows && !is_worth_growing(source, s->is_ordered)))
            continue;
        unsigned *since = grows ? &source->grown_at : &source->searched_at;
        EACH (value, s->values)
            if (source->is_waiting || site_of_value(s, *value)->changed_at > *since)
                consider(&r, *value, source);
        *since = s->clock;
        source->is_waiting = false;
    }
    bool has_placed = place_candidates(&r);
    arena_free(&r.arena);
    return has_placed;
}

void place_close_keys(PortSearch *s)
{
    while (run_round(s, false) || run_round(s, true))
        continue;
}
