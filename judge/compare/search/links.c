// Linking each tensor of A to those of B that it resembles.
//
// Both sides ran one model, so what follows a tensor of A is sought near that one's partner. There
// are a few such places at a time, since a partner may also be a table that B made at its start, or
// a cache that it returned at its end. All of B is tried only a fixed number of times.
#include "judge/compare/search/search.h"

#include "ir/diff/digest.h"
#include "judge/bind/matcher.h"

// Two links that are nearer to each other than this are of copies, or of one value in two layouts.
#define AS_NEAR 1.5

enum {
    ANCHORS = 3,
    LEAST_REACH = 24, // tensors on either side of an anchor, or else a layer's worth
    MOST_REACH = 512,
    WHOLE_SCANS = 32,
    GROWTHS = 20000 // each takes as long as a hundred usual layouts, and what it finds becomes one
};

typedef struct Scan {
    PairSearch *s;
    double most;
    size_t anchors[ANCHORS], reach; // the latest first
    int whole_scans, growths;       // that are left
} Scan;

Item *link_member(const Link *link, int index)
{
    Item *const *members = link->a->members[link->joining];
    if (link->joining != UNION_RANKS)
        return index < link->a->stacks[link->joining].count ? members[index] : NULL;
    return index < link->cut.shards ? members[(ptrdiff_t)index * link->cut.rank_step] : NULL;
}

Seat *seat_of(PairSearch *s, const Link *link, int rank)
{
    uint64_t key =
        digest_mix(digest_mix(link->b->place, (uint64_t)rank), (uint64_t)link->layout.rows.count);
    return map_get_or_new_at(s->arena, &s->seats, key, sizeof(Seat));
}

double link_rounding(const Link *link)
{
    return fmax(distance_of_rounding(link->a->wanted.view.dtype),
                distance_of_rounding(link->b->wanted.view.dtype));
}

// Nothing follows the result that could undo an order, so only one that the shape shows is a
// choice.
static bool is_hidden_order(const Cut *cut, const Stack *stack)
{
    return cut->is_interleaved ||
           (cut->is_permuted && fits_but_for_batch(&stack->views->shape, &cut->shard));
}

bool link_complete(const PairSearch *s, Link *link)
{
    const Stack *stack = &link->a->stacks[link->joining];
    const Cut *cut = &link->cut;
    if (!stack->views ||
        !layout_cut(&link->layout, &link->b->wanted.view.shape, stack, &link->cut) ||
        (cut->shards - 1) * cut->rank_step >= stack->count ||
        (!s->is_of_weights &&
         link->b ==
             (s->b.result ? s->b.result : s->b.items.items[s->b.items.count - 1])->original &&
         is_hidden_order(cut, stack)))
        return false;
    link->distance =
        layout_distance(&link->b->wanted, stack, &link->layout, MANY_SAMPLES, INFINITY);
    return true;
}

// A second addend may be negligible, so a sum of two must be clearly the nearer.
static double cost_of(const Link *link)
{
    return (link->distance + link_rounding(link) / 4) *
           (link->joining == UNION_ADDENDS ? AS_NEAR * AS_NEAR : 1);
}

Link *link_add(PairSearch *s, const Link *link)
{
    Link *kept = arena_copy(s->arena, link, sizeof *link);
    PUSH(s->arena, s->links, kept);
    Item *member;
    for (int i = 0; (member = link_member(kept, i)); i++) {
        PUSH(s->arena, member->links, kept);
        Seat *seat = seat_of(s, kept, member->rank);
        if (!seat->nearest || seat->nearest->is_dropped || cost_of(kept) < cost_of(seat->nearest))
            seat->nearest = kept;
    }
    return kept;
}

// A model has few shapes, so each pair of them is worked out once.
static Layouts *layouts_for(PairSearch *s, const Link *link)
{
    typedef struct Known {
        Layouts layouts;
        bool is_known;
    } Known;
    const Stack *stack = &link->a->stacks[link->joining];
    uint64_t key = digest_mix(digest_mix(link->a->type, stack->is_sum ? 1 : (uint64_t)stack->count),
                              link->b->type);
    Known *known = map_get_or_new_at(s->arena, &s->layouts, key, sizeof *known);
    if (known->is_known)
        return &known->layouts;
    const Shape *shape = &link->b->wanted.view.shape;
    *known = (Known){layouts_proposed(s->arena, shape, stack), true};
    if (s->is_of_weights && shapes_equal(shape, &stack->views->shape))
        propose_rotary_rows(s->arena, shape, &known->layouts);
    return &known->layouts;
}

bool link_nearest(PairSearch *s, Link *link, double most)
{
    const Stack *stack = &link->a->stacks[link->joining];
    Link trial = *link;
    bool is_found = false;
    if (!stack->views)
        return false;
    // Some rows of any tensor may be as blank as A's. And where A has room for all rows, it must
    // not pass for those that are right.
    bool may_be_part = !(link->a->wanted.is_blank && isfinite(most)) &&
                       stack->size < shape_count(&link->b->wanted.view.shape);
    EACH (layout, *layouts_for(s, link)) {
        if ((layout->rows.count && !may_be_part) ||
            layout_distance(&link->b->wanted, stack, layout, FEW_SAMPLES, most) > most)
            continue;
        trial.layout = *layout;
        if (link_complete(s, &trial) && trial.distance <= most &&
            (!is_found || trial.distance < link->distance)) {
            *link = trial;
            is_found = true;
        }
    }
    return is_found;
}

static bool grow(Scan *scan, Link *link)
{
    const Stack *stack = &link->a->stacks[UNION_RANKS];
    if (scan->growths <= 0 || shape_count(&link->b->wanted.view.shape) > stack->size * stack->count)
        return false;
    scan->growths--;
    if (!layout_grow(&link->b->wanted, stack, (Packing){0}, &link->layout) ||
        !link_complete(scan->s, link) || link->distance > scan->most)
        return false;
    Layouts *usual = layouts_for(scan->s, link);
    PUSH(scan->s->arena, *usual, link->layout);
    return true;
}

static void try_pair(Scan *scan, Item *a, Item *b, bool may_grow)
{
    bool is_float = dtype_is_float(b->wanted.view.dtype);
    if (b->is_named || b->is_settled || b->original != b || b->wanted.is_blank ||
        is_float != dtype_is_float(a->wanted.view.dtype))
        return;
    for (Union joining = 0; joining < (scan->s->is_of_weights ? UNION_SUM : UNION_COUNT);
         joining++) {
        Link link = {a, b, joining, .basis = BASIS_NEAR};
        if (link_nearest(scan->s, &link, is_float ? scan->most : 0) ||
            (may_grow && joining == UNION_RANKS && !seat_of(scan->s, &link, a->rank)->nearest &&
             grow(scan, &link)))
            link_add(scan->s, &link);
    }
}

// The first of that many anchors that reaches the place, or else their number.
static size_t anchor_near(const Scan *scan, size_t place, size_t count)
{
    size_t i = 0;
    while (i < count &&
           (place + scan->reach < scan->anchors[i] || place > scan->anchors[i] + scan->reach))
        i++;
    return i;
}

static void follow_links(Scan *scan, const Item *a)
{
    EACH (link, a->links) {
        size_t place = (*link)->b->place;
        memmove(scan->anchors + 1, scan->anchors,
                anchor_near(scan, place, ANCHORS - 1) * sizeof place);
        scan->anchors[0] = place;
    }
}

static void link_item(Scan *scan, Item *a)
{
    const Items *all = &scan->s->b.items;
    size_t before = a->links.count;
    for (size_t i = 0; i < ANCHORS; i++)
        for (size_t place = scan->anchors[i] - MIN(scan->anchors[i], scan->reach);
             place < MIN(all->count, scan->anchors[i] + scan->reach + 1); place++)
            if (anchor_near(scan, place, i) == i)
                try_pair(scan, a, all->items[place], i == 0);
    bool is_result = a == scan->s->a.result;
    if (a->links.count == before && !a->wanted.is_blank && (is_result || scan->whole_scans-- > 0))
        EACH (b, *all)
            if (anchor_near(scan, (*b)->place, ANCHORS) == ANCHORS)
                try_pair(scan, a, *b, false);
}

// A tensor is what it is nearest to, and is all of that rather than a part.
static bool is_outdone(PairSearch *s, const Link *link)
{
    const Item *member;
    for (int i = 0; (member = link_member(link, i)); i++) {
        if (AS_NEAR * cost_of(seat_of(s, link, member->rank)->nearest) < cost_of(link))
            return true;
        EACH (each, member->links) {
            const Link *rival = *each;
            bool is_larger =
                shape_count(&rival->layout.digits.shape) > shape_count(&link->layout.digits.shape);
            if (rival->joining == link->joining &&
                (link->joining != UNION_ADDENDS || rival->a == link->a) && !rival->is_dropped &&
                cuts_overlap(&rival->cut, &link->cut) &&
                cost_of(rival) * (is_larger ? 1 / AS_NEAR : AS_NEAR) < cost_of(link))
                return true;
        }
    }
    return false;
}

static bool has_link_of_its_own(const Item *a)
{
    EACH (link, a->links)
        if (!(*link)->is_dropped && (*link)->joining != UNION_ADDENDS)
            return true;
    return false;
}

void find_links(PairSearch *s, double most)
{
    size_t count = s->b.items.count, layers = 1, first = s->links.count;
    EACH (family, s->b.families)
        layers = MAX(layers, ((const Items *)family->value)->count);
    bool is_close = most <= DISTANCE_CLOSE || (s->is_of_weights && !first);
    Scan scan = {s,
                 most,
                 {0, count, count / 2},
                 MIN(MAX(LEAST_REACH, count / layers), MOST_REACH),
                 WHOLE_SCANS,
                 is_close ? GROWTHS : 0};
    EACH (each, s->a.items) {
        Item *a = *each;
        if (a->earlier_peers)
            follow_links(&scan, a->members[UNION_RANKS][-1]);
        if (!a->is_named && !a->is_settled && (is_close || !has_link_of_its_own(a)))
            link_item(&scan, a);
        follow_links(&scan, a);
    }
    for (size_t i = first; i < s->links.count; i++)
        s->links.items[i]->is_dropped = is_outdone(s, s->links.items[i]);
}
