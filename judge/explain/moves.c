// Slices that are right, and lie in the wrong place along one axis: shifted, reordered or repeated.
//
// A slice is known by a few of its elements. Each captured one is paired with the exact one that
// has those, and the pairs are then checked on every element. Any numbers can be found somewhere
// along a long axis, so the pairs must also explain far more than it takes to write them down.
// A shift needs no pairing, and so is found in a single row too, and where its edge is new.
#include "judge/explain/patterns.h"

#include <stdlib.h>

enum { PROBES = 32, MOST_SHIFT = 128, MOST_MOVES_SPELLED = 2, MOST_BLOCKS_LISTED = 12 };
enum { MOST_PAIRED = 1 << 18, MOST_COMPARISONS = 1 << 21 }; // these keep pairing under a second
// Bits of evidence. Chance gives that many once in 65,000 tries.
#define LEAST_BITS 16.0
// A float gives at most the bits that it has, but integers are often drawn from very few.
#define MOST_BITS_OF_AN_INTEGER 2.0

// The tensors as [outer, extent, inner].
typedef struct Slicing {
    const PairScan *scan;
    int64_t extent, inner;
    const char *name;
} Slicing;

static int64_t slice_size(const Slicing *s)
{
    return s->scan->count / s->extent;
}

static int64_t slice_of(const Slicing *s, int64_t index)
{
    return index / s->inner % s->extent;
}

static int64_t index_in(const Slicing *s, int64_t slice, int64_t nth)
{
    return (nth / s->inner * s->extent + slice) * s->inner + nth % s->inner;
}

// Where each captured slice belongs: by a list, or else `shift` places earlier. One that would
// belong outside the axis is in the edge.
typedef struct Sources {
    const int64_t *list;
    int64_t shift;
} Sources;

static bool in_the_edge(const Slicing *s, int64_t source)
{
    return source < 0 || source >= s->extent;
}

static bool holds(const Slicing *s, Sources sources, int64_t most, double bits_needed)
{
    const PairScan *scan = s->scan;
    double bits = 0, squares = 0;
    double most_bits = bits_needed && dtype_is_float(scan->flat.captured.dtype)
                           ? bits_in_use(&scan->flat.captured)
                           : MOST_BITS_OF_AN_INTEGER;
    EACH_SPREAD (i, scan->count, most) {
        int64_t slice = slice_of(s, i),
                source = sources.list ? sources.list[slice] : slice - sources.shift;
        if (in_the_edge(s, source))
            continue;
        double score = score_if_from(scan, i, i + (source - slice) * s->inner);
        if (score > SCORE_LIMIT)
            return false;
        squares += score * score;
        if (source != slice && bits < bits_needed)
            bits += fmin(log2(fmax(score_if_from(scan, i, i) / SCORE_LIMIT, 1)), most_bits);
    }
    return !bits_needed || (bits >= bits_needed && scan_is_healthy(scan, squares, scan->count));
}

// `choices` is how many places had to be chosen to write the sources down.
static bool fits(const Slicing *s, Sources sources, int64_t choices)
{
    double bits = LEAST_BITS + 1.5 * (double)choices * log2((double)s->extent);
    return holds(s, sources, PROBES, 0) && holds(s, sources, INT64_MAX, bits);
}

// ---- Shifts

static Cause shift_in_words(Arena *arena, const Slicing *s, int64_t shift)
{
    bool wraps = true, is_zero = true, repeats = true;
    int64_t size = llabs(shift), first = shift > 0 ? 0 : s->extent - size;
    for (int64_t slice = first; slice < first + size; slice++)
        for (int64_t nth = 0; nth < slice_size(s) && (wraps || is_zero || repeats); nth++) {
            int64_t i = index_in(s, slice, nth), around = (slice - shift + s->extent) % s->extent,
                    end = shift > 0 ? 0 : s->extent - 1;
            wraps &= score_if_from(s->scan, i, index_in(s, around, nth)) <= SCORE_LIMIT;
            repeats &= score_if_from(s->scan, i, index_in(s, end, nth)) <= SCORE_LIMIT;
            is_zero &= element_of(&s->scan->flat.captured, i) == 0;
        }
    const char *edge = wraps     ? ""
                       : is_zero ? ", with zeros in the gap"
                       : repeats ? ", with the edge repeated in the gap"
                                 : ", with other numbers in the gap";
    const char *text = arena_format(
        arena,
        "The numbers are right, but %s is %s by %lld towards its %s%s. Look for an index, an "
        "offset or a pointer that is off by that much.",
        s->name, wraps ? "rolled" : "shifted", (long long)size, shift > 0 ? "end" : "start", edge);
    return (Cause){CAUSE_LAYOUT, text, .is_pattern = !(wraps || is_zero || repeats)};
}

static Cause as_shifted(Arena *arena, const Slicing *s, int64_t failing)
{
    for (int64_t size = 1; size <= MIN(s->extent / 2, MOST_SHIFT); size++)
        for (int64_t shift = size; shift >= -size; shift -= 2 * size) {
            bool may_mend =
                in_the_edge(s, slice_of(s, failing) - shift) ||
                score_if_from(s->scan, failing, failing - shift * s->inner) <= SCORE_LIMIT;
            if (may_mend && fits(s, (Sources){.shift = shift}, 1))
                return shift_in_words(arena, s, shift);
        }
    return (Cause){0};
}

// ---- Pairing

// The sum of a slice's probes, by which the slices that may be alike are found.
typedef struct Print {
    double sum;
    int64_t slice;
} Print;

typedef struct Pairer {
    const Slicing *slicing;
    Print *prints; // of the exact slices, in order of their sums
    int64_t comparisons;
} Pairer;

static int by_sum(const void *a, const void *b)
{
    const Print *x = a, *y = b;
    return x->sum != y->sum ? (x->sum > y->sum) - (x->sum < y->sum)
                            : (x->slice > y->slice) - (x->slice < y->slice);
}

static double sum_of_probes(const Slicing *s, const View *view, int64_t slice)
{
    double sum = 0;
    EACH_SPREAD (nth, slice_size(s), PROBES) {
        double x = element_of(view, index_in(s, slice, nth));
        sum += fabs(x) < 0x1p100 ? x : 0; // a mask's lowest value would drown the rest
    }
    return sum;
}

static bool is_from(const Slicing *s, int64_t slice, int64_t source, int64_t most)
{
    if (in_the_edge(s, source))
        return false;
    EACH_SPREAD (nth, slice_size(s), most)
        if (score_if_from(s->scan, index_in(s, slice, nth), index_in(s, source, nth)) > SCORE_LIMIT)
            return false;
    return true;
}

// One that was never written is no copy, though padding may be zero too.
static bool is_blank(const Slicing *s, int64_t slice)
{
    for (int64_t nth = 0; nth < slice_size(s); nth++) {
        double x = element_of(&s->scan->flat.captured, index_in(s, slice, nth));
        if (x != 0 && !isnan(x))
            return false;
    }
    return true;
}

// Whether the slice of the failing element is anywhere else. Few faults get past this.
static bool is_elsewhere(const Slicing *s, int64_t failing)
{
    int64_t slice = slice_of(s, failing);
    for (int64_t source = 0; source < s->extent; source++)
        if (score_if_from(s->scan, failing, failing + (source - slice) * s->inner) <= SCORE_LIMIT &&
            is_from(s, slice, source, PROBES))
            return !is_blank(s, slice);
    return false;
}

// Outwards from the nearest sum. -1 if there is none.
static int64_t nearest_source(Pairer *p, int64_t slice)
{
    const Slicing *s = p->slicing;
    double sum = sum_of_probes(s, &s->scan->flat.captured, slice);
    int64_t above = 0;
    for (int64_t end = s->extent; above < end;) {
        int64_t middle = (above + end) / 2;
        if (p->prints[middle].sum < sum)
            above = middle + 1;
        else
            end = middle;
    }
    for (int64_t below = above - 1;
         (below >= 0 || above < s->extent) && p->comparisons++ < MOST_COMPARISONS;) {
        bool goes_down = above == s->extent ||
                         (below >= 0 && sum - p->prints[below].sum < p->prints[above].sum - sum);
        int64_t source = p->prints[goes_down ? below-- : above++].slice;
        if (is_from(s, slice, source, PROBES) && is_from(s, slice, source, INT64_MAX))
            return source;
    }
    return -1;
}

// Slices may be equal, so one that goes on with its neighbour's run, or is in place, is left so.
static int64_t *paired(Arena *scratch, const Slicing *s)
{
    Pairer p = {s, NEW_ARRAY(scratch, Print, (size_t)s->extent)};
    for (int64_t i = 0; i < s->extent; i++)
        p.prints[i] = (Print){sum_of_probes(s, &s->scan->flat.exact, i), i};
    qsort(p.prints, (size_t)s->extent, sizeof *p.prints, by_sum);
    int64_t *sources = NEW_ARRAY(scratch, int64_t, (size_t)s->extent);
    for (int64_t i = 0, next = 0; i < s->extent; next = sources[i++] + 1) {
        sources[i] = is_from(s, i, next, INT64_MAX)             ? next
                     : i != next && is_from(s, i, i, INT64_MAX) ? i
                                                                : nearest_source(&p, i);
        if (sources[i] < 0)
            return NULL;
    }
    return sources;
}

static int64_t common_divisor(int64_t a, int64_t b)
{
    return b ? common_divisor(b, a % b) : a;
}

// A run of slices that lie together, and away from where they belong.
typedef struct Move {
    long long place, source, count;
} Move;

typedef struct Moves {
    VEC(Move) runs;
    int64_t block; // the size of the largest blocks that move as wholes
    bool repeats;
} Moves;

static Moves moves_of(Arena *scratch, const int64_t *sources, int64_t extent)
{
    Moves moves = {.block = extent};
    bool *is_taken = NEW_ARRAY(scratch, bool, (size_t)extent);
    for (int64_t i = 0; i < extent; i++) {
        moves.repeats |= is_taken[sources[i]];
        is_taken[sources[i]] = true;
        bool begins = !i || sources[i] != sources[i - 1] + 1;
        if (begins)
            moves.block = common_divisor(common_divisor(moves.block, i), sources[i]);
        if (begins && sources[i] != i)
            PUSH(scratch, moves.runs, ((Move){i, sources[i]}));
        if (sources[i] != i)
            moves.runs.items[moves.runs.count - 1].count++;
    }
    return moves;
}

static void put_slice(Text *out, long long start, long long count)
{
    text_format(out, "[%lld", start);
    if (count > 1)
        text_format(out, ":%lld", start + count);
    text_add(out, "]");
}

static const char *moves_in_words(Arena *arena, const Slicing *s, const int64_t *sources,
                                  const Moves *moves)
{
    Text text = {0};
    long long block = moves->block, blocks = s->extent / block;
    text_format(&text, "The numbers are right, but along %s", s->name);
    if (moves->runs.count <= MOST_MOVES_SPELLED) {
        EACH (move, moves->runs) {
            text_add(&text, move == moves->runs.items ? ", " : ", and ");
            put_slice(&text, move->place, move->count);
            text_add(&text, " holds what belongs at ");
            put_slice(&text, move->source, move->count);
        }
    } else {
        long long first = blocks > MOST_BLOCKS_LISTED ? moves->runs.items->place / block : 0;
        text_format(&text, block > 1 ? " its %lld blocks of %lld" : " its %lld slices", blocks,
                    block);
        text_format(&text, first ? " run, from place %lld on, as " : " run as ", first);
        for (int64_t i = first; i < MIN(blocks, first + MOST_BLOCKS_LISTED); i++)
            text_format(&text, i > first ? ", %lld" : "%lld", sources[i * block] / block);
        text_add(&text, first + MOST_BLOCKS_LISTED < blocks ? " and so on" : "");
    }
    text_add(&text, moves->repeats ? ". Some are thus repeated, and others lost. Look for a head, "
                                     "a shard or a tile that is read from the wrong offset."
                                   : ". Look for heads, shards or a weight's rows in another "
                                     "order, or a permutation that is not undone.");
    return text_finish(&text, arena);
}

static Cause as_reordered(Arena *arena, const Slicing *s, int64_t failing)
{
    if (s->extent > MOST_PAIRED || !is_elsewhere(s, failing))
        return (Cause){0};
    Arena scratch = {0};
    Cause cause = {0};
    const int64_t *sources = paired(&scratch, s);
    Moves moves = sources ? moves_of(&scratch, sources, s->extent) : (Moves){0};
    if (moves.runs.count && fits(s, (Sources){sources}, (int64_t)moves.runs.count))
        cause = (Cause){CAUSE_LAYOUT, moves_in_words(arena, s, sources, &moves)};
    arena_free(&scratch);
    return cause;
}

Cause pattern_of_moves(Arena *arena, const PairScan *scan)
{
    int64_t failing = misplaced_element(scan);
    if (failing < 0)
        return (Cause){0};
    const Shape *shape = &scan->shape;
    Cause cause = {0};
    for (int axis = 0; axis < shape->rank && !cause_reproduces(cause); axis++) {
        Slicing s = {scan, shape->dims[axis], shape_span(shape, axis + 1, shape->rank),
                     arena_format(arena, "axis %d", axis)};
        if (s.extent < 2)
            continue;
        cause = cause_or(cause, as_shifted(arena, &s, failing));
        if (!cause_reproduces(cause))
            cause = cause_or(cause, as_reordered(arena, &s, failing));
    }
    // A pointer that is off carries the end of each row into the next, and so leaves a smaller gap.
    Slicing flat = {scan, scan->count, 1, "the whole, in row-major order,"};
    if (!cause_reproduces(cause) && shape->rank > 1)
        cause = cause_or(as_shifted(arena, &flat, failing), cause);
    return cause;
}
