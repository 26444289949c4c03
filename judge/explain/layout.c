// The right numbers in another order.
#include "judge/explain/patterns.h"

enum { PROBES = 64, MOST_AXES_PERMUTED = 5 };
// Out of place. Fewer fall into some other order by chance, as the 1 of a one-hot row does.
enum { FEWEST_FLOATS = 4, FEWEST_INTEGERS = 8 };

typedef struct Sorter {
    Arena *arena;
    const Evidence *evidence;
    Shape shape;
    const char *found;
} Sorter;

// `order` is a view of the places themselves, and has no base. It says where in the exact tensor
// each captured element is; or, `inverted`, the other way round.
static bool holds(const Evidence *evidence, const View *order, bool inverted, int64_t most)
{
    int64_t count = evidence_count(evidence);
    for (int64_t n = 0; n < MIN(count, most); n++) {
        int64_t i = spread_index(count, most, n), other = view_locate(order, order->shape.rank, i);
        int64_t from = inverted ? i : other, to = inverted ? other : i;
        double reach = evidence_reach(evidence, from);
        if (error_score(element_of(&evidence->exact, from), element_of(&evidence->captured, to),
                        isfinite(reach) ? reach : 0) > SCORE_LIMIT)
            return false;
    }
    return true;
}

static bool fits(const Sorter *s, const View *order, bool inverted)
{
    return !s->found && holds(s->evidence, order, inverted, PROBES) &&
           holds(s->evidence, order, inverted, INT64_MAX);
}

static View places_of(const Shape *shape)
{
    return view_packed(NULL, DTYPE_I64, shape);
}

static const char *order_text(Arena *arena, const int *axes, int rank)
{
    Text text = {0};
    for (int i = 0; i < rank; i++)
        text_format(&text, i ? ", %d" : "%d", axes[i]);
    return text_finish(&text, arena);
}

static void try_permutation(Sorter *s, const int *axes)
{
    View plain = places_of(&s->shape), order = plain;
    for (int i = 0; i < plain.shape.rank; i++) {
        order.shape.dims[i] = plain.shape.dims[axes[i]];
        order.strides[i] = plain.strides[axes[i]];
    }
    if (view_is_packed(&order))
        return;
    if (fits(s, &order, false))
        s->found =
            arena_format(s->arena,
                         "they are laid out as if the axes were (%s). Look for a reshape where a "
                         "transpose is needed, or a strided tensor that is read as contiguous.",
                         order_text(s->arena, axes, plain.shape.rank));
    else if (fits(s, &order, true))
        s->found = arena_format(s->arena,
                                "they are read as if they were stored with the axes (%s). Look for "
                                "a transpose too many.",
                                order_text(s->arena, axes, plain.shape.rank));
}

// An axis of size 1 stays where it is.
static void try_permutations(Sorter *s, int *axes, int from)
{
    if (from == s->shape.rank) {
        try_permutation(s, axes);
        return;
    }
    const Dim *dims = s->shape.dims;
    bool stays = dims[axes[from]] == 1 || from < s->shape.rank - MOST_AXES_PERMUTED;
    for (int other = from; other < (stays ? from + 1 : s->shape.rank) && !s->found; other++) {
        int own = axes[from];
        if (other > from && dims[axes[other]] == 1)
            continue;
        axes[from] = axes[other], axes[other] = own;
        try_permutations(s, axes, from + 1);
        axes[other] = axes[from], axes[from] = own;
    }
}

static void try_reversal(Sorter *s, int axis)
{
    View order = places_of(&s->shape);
    order.offset = (s->shape.dims[axis] - 1) * order.strides[axis];
    order.strides[axis] *= -1;
    if (fits(s, &order, false))
        s->found = arena_format(
            s->arena, "axis %d is reversed. Look for a flip, or the opposite sort order.", axis);
}

// Such as heads against features, or pairs against halves.
static void try_interleavings(Sorter *s, int axis)
{
    int64_t extent = s->shape.dims[axis], outer = shape_span(&s->shape, 0, axis),
            inner = shape_span(&s->shape, axis + 1, s->shape.rank);
    for (int64_t groups = 2; groups * groups <= extent && !s->found; groups++) {
        if (extent % groups)
            continue;
        View order = view_with_axes_swapped(
            places_of(&(Shape){4, {outer, groups, extent / groups, inner}}), 1, 2);
        for (int inverted = 0; inverted < 2; inverted++)
            if (fits(s, &order, inverted)) {
                long long a = inverted ? extent / groups : groups, b = extent / a;
                s->found =
                    arena_format(s->arena,
                                 "axis %d runs as [%lld, %lld] where [%lld, %lld] is meant. Look "
                                 "for heads, or rotary pairs, that are split in the other order.",
                                 axis, b, a, a, b);
            }
    }
}

static bool enough_are_misplaced(const Evidence *evidence)
{
    int wanted = dtype_is_float(evidence->captured.dtype) ? FEWEST_FLOATS : FEWEST_INTEGERS;
    for (int64_t i = 0, count = evidence_count(evidence); i < count && wanted; i++)
        wanted -= error_score(element_of(&evidence->exact, i), element_of(&evidence->captured, i),
                              evidence_reach(evidence, i)) > SCORE_LIMIT;
    return !wanted;
}

Cause pattern_of_layout(Arena *arena, const Evidence *evidence)
{
    Sorter s = {arena, evidence, evidence->exact.shape};
    int axes[MAX_RANK] = {0};
    for (int axis = 0; axis < s.shape.rank; axis++)
        axes[axis] = axis;
    if (!enough_are_misplaced(evidence))
        return (Cause){0};
    try_permutations(&s, axes, 0);
    for (int axis = 0; axis < s.shape.rank; axis++) {
        try_reversal(&s, axis);
        try_interleavings(&s, axis);
    }
    return s.found ? (Cause){CAUSE_LAYOUT,
                             arena_format(arena, "The numbers are right, but %s", s.found)}
                   : (Cause){0};
}
