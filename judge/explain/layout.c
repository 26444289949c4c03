// The right numbers in a regular order that is not the graph's: the axes are permuted, or one axis
// is written in a mixed radix, with a digit reversed or two exchanged. Nearly every candidate fails
// at its first element, so all are tried, and only one that fits costs a reading of the whole.
#include "judge/explain/patterns.h"

enum { PROBES = 64, MOST_AXES_PERMUTED = 5, MOST_DIVISORS = 128 };

// `order` is a view of the places themselves, and has no base. It says where in the exact tensor
// each captured element is; or, `inverted`, the other way round.
static bool holds(const PairScan *scan, const View *order, bool inverted, int64_t most)
{
    EACH_SPREAD (i, scan->count, most) {
        int64_t other = view_locate(order, order->shape.rank, i);
        if (score_if_from(scan, inverted ? other : i, inverted ? i : other) > SCORE_LIMIT)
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

// An axis as runs, each of which is `slow` times `fast` blocks. Heads are runs where their features
// move, and blocks where they themselves do.
typedef struct Digits {
    int axis;
    long long runs, slow, fast, block;
} Digits;

static const char *digits_in_words(Arena *arena, Digits d)
{
    const char *whole = d.runs > 1 ? arena_format(arena, "each run of %lld along axis %d",
                                                  d.slow * d.fast * d.block, d.axis)
                                   : arena_format(arena, "axis %d", d.axis);
    return d.block > 1 ? arena_format(arena, "%s, in blocks of %lld,", whole, d.block) : whole;
}

// With no slow digit the fast one is reversed. Otherwise the two change places.
static const char *as_digits(Arena *arena, const PairScan *scan, int64_t failing, Digits d)
{
    const Shape *shape = &scan->shape;
    int64_t inner = d.block * shape_span(shape, d.axis + 1, shape->rank);
    View order =
        places_of(&(Shape){4, {shape_span(shape, 0, d.axis) * d.runs, d.slow, d.fast, inner}});
    if (d.slow > 1) {
        order = view_with_axes_swapped(order, 1, 2);
    } else {
        order.offset = (d.fast - 1) * inner;
        order.strides[2] = -inner;
    }
    if (score_if_from(scan, failing, view_locate(&order, order.shape.rank, failing)) >
            SCORE_LIMIT ||
        !fits(scan, &order, false))
        return NULL;
    const char *what = digits_in_words(arena, d);
    if (d.slow > 1)
        return arena_format(arena,
                            "%s runs as [%lld, %lld] where [%lld, %lld] is meant. Look for heads, "
                            "or rotary pairs, that are split in the other order.",
                            what, d.fast, d.slow, d.slow, d.fast);
    return arena_format(arena, "%s is reversed. Look for %s.", what,
                        d.block > 1 ? "heads, halves or shards that are joined in the other order"
                                    : "a flip, or the opposite sort order");
}

// Tries each way to write the axis as digits, with the fewest runs and the smallest blocks first.
static const char *as_any_digits(Arena *arena, const PairScan *scan, int64_t failing, int axis)
{
    int64_t extent = scan->shape.dims[axis], divisors[MOST_DIVISORS], count = 0;
    for (int64_t i = 1; i * i <= extent && count < MOST_DIVISORS / 2; i++)
        if (extent % i == 0)
            divisors[count++] = i;
    for (int64_t i = count; i-- > 0;)
        if (divisors[i] * divisors[i] != extent)
            divisors[count++] = extent / divisors[i];
    const char *found = NULL;
    for (int64_t r = 0; r < count; r++)
        for (int64_t b = 0, run = extent / divisors[r]; b < count; b++)
            for (int64_t s = 0; s < count && run % divisors[b] == 0 && !found; s++) {
                int64_t blocks = run / divisors[b], slow = divisors[s];
                if (blocks % slow == 0 && blocks > slow)
                    found =
                        as_digits(arena, scan, failing,
                                  (Digits){axis, divisors[r], slow, blocks / slow, divisors[b]});
            }
    return found;
}

Cause pattern_of_layout(Arena *arena, const PairScan *scan)
{
    int64_t failing = misplaced_element(scan);
    if (failing < 0)
        return (Cause){0};
    int axes[MAX_RANK] = {0};
    for (int axis = 0; axis < scan->shape.rank; axis++)
        axes[axis] = axis;
    const char *found = as_any_permuted(arena, scan, axes, 0);
    for (int axis = 0; axis < scan->shape.rank && !found; axis++)
        found = as_any_digits(arena, scan, failing, axis);
    return found
               ? (Cause){CAUSE_LAYOUT, arena_format(arena, "The numbers are right, but %s", found)}
               : (Cause){0};
}
