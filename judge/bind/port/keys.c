// What the search has placed, as keys of the matching: a key that is its value as it stands, or one
// that a binding makes. All others are the engine's own, provided that the outputs were reached.
#include "judge/bind/port/search.h"

// Ranks that work on one layer hold the same under one name, so each is judged, however far off.
static void add_replicas(PortSearch *s, const Placement *p)
{
    if (joining_of(p) != JOIN_RANKS)
        return;
    EACH (peer, *p->source->peers) {
        Placement replica = {p->value, *peer, .layout = p->layout, .certainty = p->certainty};
        if ((*peer)->lane->stage == p->source->lane->stage &&
            shapes_equal(&view_of(*peer)->shape, &view_of(p->source)->shape) &&
            placement_complete(s, &replica) && !rival_of(s, &replica, false) &&
            member_of(&replica, replica.cut.shards - 1)->lane->stage == (*peer)->lane->stage)
            add_placement(s, arena_copy(s->arena, &replica, sizeof replica));
    }
}

static const Value *target_of(PortSearch *s, const Placement *p)
{
    const Rows rows = p->layout.rows;
    if (!rows.count)
        return p->value;
    const Subscript subscript = subscript_of_rows(&s->m->shapes[p->value->id], rows);
    return model_add_part(s->m->model, p->value, &subscript);
}

static bool is_fused(const Placement *p)
{
    EACH (use, p->source->uses)
        if ((*use)->value != p->value)
            return true;
    return false;
}

static bool is_replicated(const PortSearch *s, const Placement *p)
{
    for (const Placement *other = site_of_value(s, p->value)->placed; other; other = other->next)
        if (other->source->lane != p->source->lane)
            return true;
    return false;
}

static unsigned arrangements_of(const PortSearch *s, const Placement *p)
{
    const Cut *cut = &p->cut;
    bool is_packed = false;
    for (int axis = 0; axis < cut->whole.rank; axis++)
        is_packed |= cut->start[axis] && cut->whole.dims[axis] == s->packing.size;
    const bool holds[ARRANGEMENT_COUNT] = {[ARRANGED_FUSED] = is_fused(p),
                                           [ARRANGED_PADDED] =
                                               cut->is_sliced && !is_fused(p) && !is_packed,
                                           [ARRANGED_PACKED] = is_packed && !is_used_up(p->source),
                                           [ARRANGED_SOME_TOKENS] = p->layout.rows.count,
                                           [ARRANGED_SUMMED] = joining_of(p) == JOIN_SUM,
                                           [ARRANGED_ADDENDS] = joining_of(p) == JOIN_ADDENDS,
                                           [ARRANGED_REPLICATED] = is_replicated(s, p)};
    unsigned bits = cut_arrangements(cut, stack_of(p));
    for (int i = 0; i < ARRANGEMENT_COUNT; i++)
        bits |= (unsigned)holds[i] << i;
    return bits;
}

typedef struct Entering {
    const Placement *placement;
    const Value *target;
    unsigned arrangements;
    size_t place;
} Entering;

// Of the keys with the same elements, a finding names the first, which is the one that was
// computed.
static int in_order_of_execution(const void *first, const void *second)
{
    const Entering *a = first, *b = second;
    int order = compare_sources(a->placement->source, b->placement->source);
    return order ? order : ORDER_OF(a->place, b->place);
}

static void enter(PortSearch *s, const Entering *e)
{
    Matcher *m = s->m;
    const Placement *p = e->placement;
    const Value *target = e->target, *hint = p->source->hint;
    Key *key = p->source->claim->key;
    Way way = !is_plain(p) ? WAY_LAYOUT : hint == target ? p->source->claim->way_home : WAY_CONTENT;
    if (!is_plain(p))
        key = matcher_add_bound(m, binding_of(s, s->arena, p));
    if (!key)
        return;
    key->arrangements = e->arrangements;
    key->is_borne_out = p->certainty == CERTAINTY_FIRM;
    m->shapes[target->id] = shape_of_rows(&m->shapes[p->value->id], p->layout.rows);
    matcher_place(m, key, target, way);
}

static bool is_result_left_over(const PortSearch *s, const Source *source)
{
    const Shape *shape = &view_of(source)->shape;
    if (!source->is_named_output || !source->claim->sketch.is_float || shape->rank == 0)
        return false;
    EACH (output, s->terminals) {
        const Shape *wanted = &s->m->shapes[(*output)->id];
        if (wanted->rank && wanted->dims[wanted->rank - 1] == shape->dims[shape->rank - 1])
            return true;
    }
    return false;
}

// A rank of which nothing was found has not been checked at all, and what is called a result must
// not pass unjudged.
static void set_aside_own_keys(PortSearch *s)
{
    Map unchecked = {0};
    EACH (lane, s->lanes) {
        bool has_any = false;
        EACH (source, (*lane)->sources)
            has_any |= (*source)->uses.count > 0;
        EACH (source, (*lane)->sources)
            if ((!has_any && (*lane)->rank != NO_RANK) || is_result_left_over(s, *source))
                map_put(s->arena, &unchecked, (*source)->claim->key->name, *source);
    }
    EACH (key, s->m->found.keys)
        if (!(*key)->way && !(*key)->renamed && !map_get(&unchecked, (*key)->name))
            (*key)->way = WAY_OWN;
}

void enter_placements(PortSearch *s)
{
    Matcher *m = s->m;
    size_t count = m->model->value_count;
    VEC(Entering) all = {0};
    bool has_outputs = true;
    EACH_VALUE (value, m->model->graph) {
        const PortSite *site = site_of_value(s, value);
        has_outputs &= !site->is_terminal || site->placed || m->found.by_value[value->id];
        for (const Placement *p = site->placed; p; p = p->next)
            add_replicas(s, p);
        for (const Placement *p = site->placed; p; p = p->next)
            PUSH(s->arena, all, ((Entering){p, NULL, arrangements_of(s, p), all.count}));
    }
    if (s->is_ordered)
        SORT(all, in_order_of_execution);
    EACH (e, all)
        e->target = target_of(s, e->placement);
    matcher_make_room(m, count);
    EACH (e, all)
        enter(s, e);
    if (has_outputs)
        set_aside_own_keys(s);
}
