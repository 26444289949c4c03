// The layouts of a tensor that lies in one corner of a larger one, as in a cache with room for more
// tokens, or in a buffer whose axes are whole tiles.
//
// Each wanted axis goes along a stored one that is at least as long. Either side's last axis may
// first be split, since one may keep heads apart where the other has them in a row.
#include "judge/layout/layout.h"

// Tiles are multiples of this. Any more layouts would mostly be chances to be wrong.
enum { SMALLEST_TILE = 4, MOST_CORNERS = 6, MOST_AXES = 5 };

typedef struct Corners {
    Arena *arena;
    Layouts *found;
    size_t most;
    Shape wanted;
    View stored, digits;
    bool is_taken[MAX_RANK];
} Corners;

static void place_axes(Corners *c, int axis)
{
    const Shape *stored = &c->stored.shape;
    if (axis == c->wanted.rank) {
        for (int each = 0; each < stored->rank; each++)
            if (!c->is_taken[each] && stored->dims[each] % SMALLEST_TILE)
                return;
        if (c->found->count < c->most)
            PUSH(c->arena, *c->found, ((Layout){c->digits}));
        return;
    }
    for (int along = 0; along < stored->rank; along++) {
        int64_t spare = stored->dims[along] - c->wanted.dims[axis];
        // Features are padded only by a little, and where they are last.
        bool is_features = axis == c->wanted.rank - 1;
        if (c->is_taken[along] || spare < 0 || (spare && stored->dims[along] % SMALLEST_TILE) ||
            (spare && is_features && (along < stored->rank - 1 || spare >= c->wanted.dims[axis])))
            continue;
        c->is_taken[along] = true;
        c->digits.strides[axis] = c->stored.strides[along];
        place_axes(c, axis + 1);
        c->is_taken[along] = false;
    }
}

static Shape with_last_axis_split(Shape shape, int64_t inner)
{
    shape.dims[shape.rank - 1] /= inner;
    shape.dims[shape.rank++] = inner;
    return shape;
}

static Shape with_first_axes_merged(Shape shape)
{
    shape.dims[1] *= shape.dims[0];
    memmove(shape.dims, shape.dims + 1, (size_t)--shape.rank * sizeof *shape.dims);
    return shape;
}

static bool can_split(const Shape *shape, int64_t inner)
{
    int64_t last = shape->dims[shape->rank - 1];
    return last > inner && last % inner == 0;
}

static void add_corners(Corners c, Shape wanted, Shape stored)
{
    c.wanted = c.digits.shape = wanted;
    c.stored = view_packed(NULL, DTYPE_F32, &stored);
    if (wanted.rank <= stored.rank && stored.rank <= wanted.rank + 1)
        place_axes(&c, 0);
}

Layouts layouts_padded(Arena *arena, const Shape *wanted, const Shape *stored)
{
    Layouts found = {0};
    if (!wanted->rank || !stored->rank || MAX(wanted->rank, stored->rank) >= MOST_AXES)
        return found;
    const Corners c = {arena, &found, MOST_CORNERS};
    add_corners(c, *wanted, *stored);
    for (int axis = stored->rank; stored->rank > wanted->rank && axis-- > 1;)
        if (can_split(wanted, stored->dims[axis]))
            add_corners(c, with_last_axis_split(*wanted, stored->dims[axis]), *stored);
    if (stored->rank < wanted->rank && can_split(stored, wanted->dims[wanted->rank - 1]))
        add_corners(c, *wanted, with_last_axis_split(*stored, wanted->dims[wanted->rank - 1]));
    if (stored->rank < wanted->rank && wanted->rank > 2)
        add_corners(c, with_first_axes_merged(*wanted), *stored);
    return found;
}
