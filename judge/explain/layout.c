// The right numbers in another order.
#include "judge/explain/patterns.h"

enum { PROBES = 64, MOST_AXES_PERMUTED = 5 };
// Out of place. Fewer fall into some other order by chance, as the 1 of a one-hot row does.
enum { FEWEST_FLOATS = 4, FEWEST_INTEGERS = 8 };

// `order` is a view of the places themselves, and has no base. It says where in the exact tensor
// each captured element is; or, `inverted`, the other way round.
static bool holds(const PairScan *scan, const View *order, bool inverted, int64_t most)
{
    EACH_SPREAD (i, scan->count, most) {
        int64_t other = view_locate(order, order->shape.rank, i);
        Point p = scan_at(scan, inverted ? i : other);
        p.captured = element_of(&scan->flat.captured, inverted ? other : i);
        p.reach = isfinite(p.reach) ? p.reach : 0;
        if (point_score(p) > SCORE_LIMIT)
            return false;
    }
    return true;
}

static bool fits(const PairScan *scan, const View *order, bool inverted)
{
    return holds(scan, order, inverted, PROBES) && holds(scan, order, inverted, INT64_MAX);
}

static View places_of(const Shape *shape)
{
    return view_packed(NULL, DTYPE_I64, shape);
}

// Each of the following says how the elements are laid out, or gives NULL.

static const char *as_permuted(Arena *arena, const PairScan *scan, const int *axes)
{
    View plain = places_of(&scan->shape), order = plain;
    for (int i = 0; i < plain.shape.rank; i++) {
        order.shape.dims[i] = plain.shape.dims[axes[i]];
        order.strides[i] = plain.strides[axes[i]];
    }
    for (int inverted = 0; inverted < 2 && !view_is_packed(&order); inverted++)
        if (fits(scan, &order, inverted)) {
            Text text = {0};
            text_add(&text, inverted ? "they are read as if they were stored with the axes ("
                                     : "they are laid out as if the axes were (");
            for (int i = 0; i < plain.shape.rank; i++)
                text_format(&text, i ? ", %d" : "%d", axes[i]);
            text_add(&text, inverted ? "). Look for a transpose too many."
                                     : "). Look for a reshape where a transpose is needed, or a "
                                       "strided tensor that is read as contiguous.");
            return text_finish(&text, arena);
        }
    return NULL;
}

// Tries each order of the axes from `from` on. An axis of size 1 stays where it is.
static const char *as_any_permuted(Arena *arena, const PairScan *scan, int *axes, int from)
{
    const Shape *shape = &scan->shape;
    if (from == shape->rank)
        return as_permuted(arena, scan, axes);
    int own = axes[from];
    bool stays = shape->dims[own] == 1 || from < shape->rank - MOST_AXES_PERMUTED;
    const char *found = as_any_permuted(arena, scan, axes, from + 1);
    for (int other = from + 1; other < shape->rank && !stays && !found; other++)
        if (shape->dims[axes[other]] != 1) {
            axes[from] = axes[other], axes[other] = own;
            found = as_any_permuted(arena, scan, axes, from + 1);
            axes[other] = axes[from], axes[from] = own;
        }
    return found;
}

static const char *as_reversed(Arena *arena, const PairScan *scan, int axis)
{
    View order = places_of(&scan->shape);
    order.offset = (scan->shape.dims[axis] - 1) * order.strides[axis];
    order.strides[axis] *= -1;
    return fits(scan, &order, false)
               ? arena_format(arena,
                              "axis %d is reversed. Look for a flip, or the opposite sort order.",
                              axis)
               : NULL;
}

// Such as heads against features, or pairs against halves.
static const char *as_interleaved(Arena *arena, const PairScan *scan, int axis)
{
    const Shape *shape = &scan->shape;
    int64_t extent = shape->dims[axis], outer = shape_span(shape, 0, axis),
            inner = shape_span(shape, axis + 1, shape->rank);
    for (int64_t groups = 2; groups * groups <= extent; groups++)
        for (int inverted = 0; inverted < 2 && extent % groups == 0; inverted++) {
            View order = view_with_axes_swapped(
                places_of(&(Shape){4, {outer, groups, extent / groups, inner}}), 1, 2);
            long long a = inverted ? extent / groups : groups, b = extent / a;
            if (fits(scan, &order, inverted))
                return arena_format(
                    arena,
                    "axis %d runs as [%lld, %lld] where [%lld, %lld] is meant. Look "
                    "for heads, or rotary pairs, that are split in the other order.",
                    axis, b, a, a, b);
        }
    return NULL;
}

Cause pattern_of_layout(Arena *arena, const PairScan *scan)
{
    int wanted = dtype_is_float(scan->flat.captured.dtype) ? FEWEST_FLOATS : FEWEST_INTEGERS;
    for (int64_t i = 0; i < scan->count && wanted; i++)
        wanted -= point_score(scan_at(scan, i)) > SCORE_LIMIT;
    if (wanted)
        return (Cause){0};
    int axes[MAX_RANK] = {0};
    for (int axis = 0; axis < scan->shape.rank; axis++)
        axes[axis] = axis;
    const char *found = as_any_permuted(arena, scan, axes, 0);
    for (int axis = 0; axis < scan->shape.rank && !found; axis++) {
        found = as_reversed(arena, scan, axis);
        found = found ? found : as_interleaved(arena, scan, axis);
    }
    return found
               ? (Cause){CAUSE_LAYOUT, arena_format(arena, "The numbers are right, but %s", found)}
               : (Cause){0};
}
