// The keys of one name on several ranks: the ways in which they may be joined, and which ranks work
// on the same layers. Where the stages of a pipeline each number their layers from 0, one name has
// other tensors on other stages, so each run of ranks that could be a stage is joined by itself
// too.
#include "judge/bind/port/search.h"

bool can_be_added(const Source *a, const Source *b)
{
    const View *x = view_of(a), *y = view_of(b);
    return dtype_is_float(x->dtype) && x->dtype == y->dtype && shapes_equal(&x->shape, &y->shape) &&
           sketch_distance(&a->claim->sketch, &b->claim->sketch) > 0;
}

// The axis along which they differ; the rank if there is none, or -1 if there are several.
static int uneven_axis(const View *views, int count)
{
    int rank = views->shape.rank, found = rank;
    for (int i = 1; i < count; i++)
        for (int axis = 0; axis < rank; axis++)
            if (views[i].shape.dims[axis] != views->shape.dims[axis])
                found = found == rank || found == axis ? axis : -1;
    return found;
}

static void join_along(Arena *arena, Source **members, const View *views, int count, int axis)
{
    Shape shape = views->shape;
    for (int i = 1; i < count; i++)
        shape.dims[axis] += views[i].shape.dims[axis];
    const View whole = view_packed(NULL, views->dtype, &shape);
    Stack stack = {arena_copy(arena, &whole, sizeof whole), 1, .size = shape_count(&shape),
                   .pieces = {views, count, axis}};
    PUSH(arena, members[0]->joins, ((Join){JOIN_PIECES, stack, members, count}));
}

static void join_stage(Arena *arena, Source **members, const View *views, int count)
{
    int rank = views->shape.rank, axis = uneven_axis(views, count), outer = 0;
    if (axis >= 0 && axis < rank)
        join_along(arena, members, views, count, axis);
    if (axis != rank || !rank || !can_be_added(members[0], members[1]))
        return;
    Stack sum = {views, count, true, shape_count(&views->shape)};
    PUSH(arena, members[0]->joins, ((Join){JOIN_SUM, sum, members, count}));
    // A vocabulary, or the tokens, may be padded so that the ranks' pieces are equal.
    while (outer < rank - 1 && views->shape.dims[outer] == 1)
        outer++;
    join_along(arena, members, views, count, rank - 1);
    if (outer < rank - 1)
        join_along(arena, members, views, count, outer);
}

void join_peers(Arena *arena, const Sources *peers)
{
    int count = (int)peers->count;
    View *views = NEW_ARRAY(arena, View, peers->count);
    for (int i = 0; i < count; i++)
        views[i] = *view_of(peers->items[i]);
    for (int i = count, alike = 0; i-- > 0;) {
        alike = alike && shapes_equal(&views[i].shape, &views[i + 1].shape) ? alike + 1 : 1;
        Stack stack = {views + i, alike, .size = shape_count(&views[i].shape)};
        peers->items[i]->joins.items[0] = (Join){JOIN_RANKS, stack, peers->items + i, alike};
        peers->items[i]->peers = peers;
    }
    for (int size = count; size > 1; size--)
        for (int first = 0; count % size == 0 && first < count; first += size)
            join_stage(arena, peers->items + first, views + first, size);
}

static bool share_a_value(const Source *a, const Source *b)
{
    EACH (use, a->uses)
        EACH (other, b->uses)
            if ((*use)->value == (*other)->value)
                return true;
    return false;
}

// All stages have the same rotary tables, so it goes by most of their keys.
static bool have_same_layers(const Lane *a, const Lane *b)
{
    int64_t lead = 0;
    EACH (source, a->sources)
        EACH (peer, *(*source)->peers)
            if ((*peer)->lane == b && (*peer)->uses.count && (*source)->uses.count)
                lead += share_a_value(*source, *peer) ? 1 : -1;
    return lead > 0;
}

void find_stages(PortSearch *s)
{
    for (size_t i = 0; i < s->lanes.count; i++) {
        Lane *lane = s->lanes.items[i];
        lane->stage = lane;
        for (size_t j = 0; j < i && lane->stage == lane; j++)
            if (s->lanes.items[j]->stage == s->lanes.items[j] &&
                have_same_layers(lane, s->lanes.items[j]))
                lane->stage = s->lanes.items[j];
    }
}
