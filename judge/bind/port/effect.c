// Whether what follows agrees with a key. An engine computes each tensor from the ones before it,
// faults and all. So going on from a key that is really the value brings the later keys nearer to
// their own values, and going on from any other takes them further away.
#include "judge/bind/port/search.h"

// Both distances are of the same elements, so a twentieth is more than chance.
#define LEAST_GAIN 0.05
// A follower has gone from off to right if it ends within so many roundings, and was twice as far.
#define ROUNDINGS_OF_A_FOLLOWER 2.0
// Where it reproduces every bit, the gain would otherwise be infinite.
#define LEAST_SHARE_OF_ROUNDING 0.125

typedef struct Follower {
    Placement *placement;
    double distance;
} Follower;

typedef struct Change {
    PortSearch *s;
    Arena arena;
    Placements added, removed;
    VEC(Follower) before;
    unsigned began_at;
} Change;

static void take_away(Change *c, Placement *p)
{
    // Its copies were matched with it, and not with our own value.
    while (!is_copy(c->s, p) && p->next)
        take_away(c, p->next);
    remove_placement(c->s, p);
    PUSH(&c->arena, c->removed, p);
}

static void apply(Change *c)
{
    EACH (added, c->added) {
        for (Placement *rival; (rival = rival_of(c->s, *added, false));)
            take_away(c, rival);
        if (site_of_value(c->s, (*added)->value)->placed)
            take_away(c, site_of_value(c->s, (*added)->value)->placed);
        add_placement(c->s, *added);
    }
}

static void begin(Change *c)
{
    EACH (value, c->s->values) {
        Placement *p = site_of_value(c->s, *value)->placed;
        if (p)
            PUSH(&c->arena, c->before, ((Follower){p, measured_distance(c->s, p)}));
    }
    c->began_at = c->s->clock;
}

static void undo(Change *c)
{
    EACH (added, c->added)
        remove_placement(c->s, *added);
    for (size_t i = c->removed.count; i-- > 0;)
        add_placement(c->s, c->removed.items[i]);
    EACH (follower, c->before) {
        follower->placement->distance = follower->distance;
        follower->placement->is_measured = true;
    }
    arena_free(&c->arena);
}

static void add_follower(Effect *effect, double before, double after, double rounding)
{
    double least = fmax(LEAST_SHARE_OF_ROUNDING * rounding, 1e-17);
    effect->gain += log((fmin(before, 1) + least) / (fmin(after, 1) + least));
    effect->brings_close |= after <= DISTANCE_CLOSE && before > 2 * DISTANCE_CLOSE;
    effect->is_decisive |= after <= ROUNDINGS_OF_A_FOLLOWER * rounding &&
                           before > 2 * ROUNDINGS_OF_A_FOLLOWER * rounding;
}

static Effect effect_on_placed(const Change *c)
{
    Effect effect = {0};
    EACH (follower, c->before) {
        Placement *p = follower->placement;
        if (!is_copy(c->s, p))
            add_follower(&effect, follower->distance, measured_distance(c->s, p),
                         rounding_of(c->s, p));
    }
    return effect;
}

// A copy of the key would match whatever only moves it, and that is no evidence.
static bool is_copy_of_added(const Change *c, Source *source)
{
    EACH (added, c->added) {
        const Wanted *taken = taken_value(c->s, (*added)->value);
        Placement copy = {(*added)->value, source};
        if (taken && nearest_layout(c->s, taken, &copy, DISTANCE_CLOSE) &&
            copy.distance <= rounding_of(c->s, &copy))
            return true;
    }
    return false;
}

// Whether more than moves lie between the change and the value.
static bool is_worked_out(const Change *c, const Value *value)
{
    for (const Value *moved; (moved = moved_by(value->producer)) && moved->producer;)
        if (site_of_value(c->s, value = moved)->placed)
            return false;
    return true;
}

// Adds the first key that has no place, and has come close to a value.
static void add_effect_on_open(Change *c, Effect *effect)
{
    PortSearch *s = c->s;
    Sources near = sources_near(s, &c->arena);
    size_t end = 0;
    EACH (added, c->added)
        end = MAX(end, place_of(s, (*added)->value) + s->nodes_ahead);
    EACH (value, s->values) {
        const PortSite *site = site_of_value(s, *value);
        if (site->placed || site->reached_at <= c->began_at || place_of(s, *value) > end ||
            !is_worked_out(c, *value))
            continue;
        const Wanted *own = own_value(s, *value);
        Placement best = {.distance = INFINITY};
        for (size_t i = 0; own && !own->is_blank && i < near.count; i++) {
            Placement p = {*value, near.items[i]};
            if (!is_used_up(p.source) && nearest_layout(s, own, &p, DISTANCE_CLOSE) &&
                p.distance < best.distance && !is_copy_of_added(c, p.source))
                best = p;
        }
        if (!best.value)
            continue;
        Effect opened = {0};
        add_follower(&opened, DISTANCE_ALIKE, best.distance, rounding_of(s, &best));
        if (opened.gain > effect->gain || opened.is_decisive)
            *effect = opened;
        if (effect->is_decisive)
            return;
    }
}

// A key that is read otherwise must mend one that is known to be off. Two misread keys could
// always agree with each other.
static bool is_rereading(const Change *c)
{
    EACH (removed, c->removed)
        EACH (added, c->added)
            if ((*removed)->value == (*added)->value)
                return true;
    return false;
}

Effect effect_of_placing(PortSearch *s, Placements added)
{
    Change c = {s, .added = added};
    begin(&c);
    apply(&c);
    Effect effect = effect_on_placed(&c);
    if (!effect.is_decisive && effect.gain > -LEAST_GAIN && !is_rereading(&c))
        add_effect_on_open(&c, &effect);
    effect.is_decisive &= effect.gain > 0;
    undo(&c);
    return effect;
}

static void reopen(Placements removed)
{
    EACH (p, removed) {
        Source *member;
        for (int i = 0; (member = member_of(*p, i)); i++)
            member->searched_at = member->grown_at = 0;
    }
}

void place_instead(PortSearch *s, Placements added)
{
    Change c = {s, .added = added};
    apply(&c);
    reopen(c.removed);
    arena_free(&c.arena);
}

static double gain_of_keeping(PortSearch *s, Placement *p)
{
    Change c = {s};
    begin(&c);
    take_away(&c, p);
    double gain = -effect_on_placed(&c).gain;
    undo(&c);
    return gain;
}

static void refuse(PortSearch *s, Placement *p)
{
    Change c = {s};
    take_away(&c, p);
    reopen(c.removed);
    EACH (removed, c.removed)
        PUSH(s->arena, site_of_value(s, p->value)->refused, (*removed)->source);
    arena_free(&c.arena);
}

bool test_loose_keys(PortSearch *s)
{
    bool has_refused = false;
    EACH (value, s->values) {
        const PortSite *site = site_of_value(s, *value);
        Placement *p = site->placed;
        if (!p || p->certainty || !stretch_has(s->settling, place_of(s, *value)))
            continue;
        double gain =
            is_within_rounding(s, p, 1) || site->is_terminal ? INFINITY : gain_of_keeping(s, p);
        p->certainty = gain > LEAST_GAIN || is_as_hinted(s, p) ? CERTAINTY_FIRM : CERTAINTY_NEAR;
        if (gain < -LEAST_GAIN || (gain <= LEAST_GAIN && p->distance > DISTANCE_CLOSE)) {
            refuse(s, p);
            has_refused = true;
        }
    }
    return has_refused;
}
