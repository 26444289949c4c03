// A tensor that is right but for a slice, its end, or a few elements.
//
// A survey scores every element and notes where the failures lie. Each outline that could hold them
// is then tried: it must be spoilt nearly throughout, and what is outside it must be healthy. That
// is a cause only if what the outline holds is known too, as when it is zero or stale.
#include "judge/explain/patterns.h"

enum { MOST_STRAYS = 8, MOST_LISTED = 4, PROBES = 1024 };
#define GROSS_SCORE (4 * SCORE_LIMIT) // a region is far off, and not the fringe of a smaller fault
#define MOSTLY 0.7

typedef struct Survey {
    Arena arena;
    const PairScan *scan;
    int64_t failed, gross, first, last;
    float *scores;
    bool *touched[MAX_RANK]; // for each place along an axis, whether an element there fails
} Survey;

typedef enum Outline {
    OUTLINE_BOX,   // the elements in touched places alone
    OUTLINE_RUN,   // those from the first that fails to the last
    OUTLINE_STRAYS // just those that fail
} Outline;

// What the elements inside an outline hold.
typedef struct Contents {
    int64_t inside, zeros, nans, negated, as_input, repeated;
    bool is_healthy_outside;
} Contents;

static Survey survey_of(const PairScan *scan)
{
    Survey s = {.scan = scan};
    const Shape *shape = &scan->shape;
    s.scores = NEW_ARRAY(&s.arena, float, (size_t)scan->count);
    for (int axis = 0; axis < shape->rank; axis++)
        s.touched[axis] = NEW_ARRAY(&s.arena, bool, (size_t)shape->dims[axis]);
    for (int64_t i = 0; i < scan->count; i++) {
        double score = point_score(scan_at(scan, i));
        s.scores[i] = (float)fmin(score, 1e30);
        if (score <= SCORE_LIMIT)
            continue;
        s.first = s.failed++ ? s.first : i;
        s.last = i;
        s.gross += score > GROSS_SCORE;
        for (int64_t rest = i, axis = shape->rank; axis-- > 0; rest /= shape->dims[axis])
            s.touched[axis][rest % shape->dims[axis]] = true;
    }
    return s;
}

static bool is_inside(const Survey *s, Outline outline, int64_t i)
{
    const Shape *shape = &s->scan->shape;
    if (outline != OUTLINE_BOX)
        return outline == OUTLINE_RUN ? i >= s->first && i <= s->last : s->scores[i] > SCORE_LIMIT;
    for (int axis = shape->rank; axis-- > 0; i /= shape->dims[axis])
        if (!s->touched[axis][i % shape->dims[axis]])
            return false;
    return true;
}

// How far before the first bad element its value last stood, as in a buffer that is used again.
static int64_t period_of(const Survey *s)
{
    const View *captured = &s->scan->flat.captured;
    double value = element_of(captured, s->first);
    for (int64_t i = s->first; i-- > 0;)
        if (element_of(captured, i) == value &&
            (s->last == s->first ||
             element_of(captured, i + 1) == element_of(captured, s->first + 1)))
            return s->first - i;
    return 0;
}

static Contents contents_of(const Survey *s, Outline outline)
{
    const Evidence *flat = &s->scan->flat;
    Contents c = {0};
    int64_t period = outline == OUTLINE_STRAYS ? 0 : period_of(s);
    double squares_outside = 0;
    for (int64_t i = 0; i < s->scan->count; i++) {
        if (!is_inside(s, outline, i)) {
            squares_outside += (double)s->scores[i] * s->scores[i];
            continue;
        }
        Point p = scan_at(s->scan, i);
        c.inside++;
        c.zeros += p.captured == 0;
        c.nans += isnan(p.captured) != 0;
        c.negated += point_score((Point){-p.exact, p.captured, p.reach}) <= SCORE_LIMIT;
        c.as_input += flat->input && p.captured == element_of(flat->input, i);
        c.repeated +=
            period && i >= period && p.captured == element_of(&flat->captured, i - period);
    }
    c.is_healthy_outside = scan_is_healthy(s->scan, squares_outside, s->scan->count - c.inside);
    return c;
}

static bool is_untouched(const Contents *c)
{
    return c->zeros == c->inside || c->as_input == c->inside;
}

static bool is_a_region(const Survey *s, const Contents *c)
{
    bool is_spoilt = is_untouched(c) || ((double)s->gross >= MOSTLY * (double)c->inside &&
                                         2 * c->inside <= s->scan->count);
    return c->inside > 1 && c->inside < s->scan->count && is_spoilt && c->is_healthy_outside;
}

static const char *in_words(const Contents *c)
{
    return c->zeros == c->inside      ? "zero, as if never written"
           : c->nans == c->inside     ? "NaN"
           : c->as_input == c->inside ? "stale: the input is still there"
           : c->repeated == c->inside ? "stale: a copy of earlier elements"
           : c->negated == c->inside  ? "of the wrong sign"
                                      : "far off";
}

// Any fault that touches only a part leaves it far off, or NaN.
static Cause region_with(const Contents *c, const char *text)
{
    bool is_reproduced = is_untouched(c) || c->repeated == c->inside || c->negated == c->inside;
    return (Cause){CAUSE_REGION, text, .is_pattern = !is_reproduced};
}

// The tensors show where it is wrong, and only what it holds there hints at why.
static const char *advice(const Contents *c, const char *on_memory)
{
    return c->nans == c->inside
               ? "Look for 0/0 or an overflow there, or for memory that was never written."
           : is_untouched(c) ? on_memory
                             : "See what sets that part apart: padding, a mask, its inputs, or the "
                               "edge of a tile.";
}

// As NumPy would index it. False if the places are too many, and follow no rule.
static bool put_places(Text *out, const bool *touched, int64_t extent)
{
    int64_t places[MOST_LISTED] = {0}, count = 0, last = 0;
    bool is_regular = true;
    for (int64_t i = 0; i < extent; i++)
        if (touched[i]) {
            is_regular &= count < 2 || i - last == places[1] - places[0];
            if (count++ < MOST_LISTED)
                places[count - 1] = i;
            last = i;
        }
    long long step = places[1] - places[0];
    if (count == extent || count == 1)
        count == extent ? text_add(out, ":") : text_add_int(out, last);
    else if (is_regular && step == 1)
        text_format(out, "%lld:%lld", (long long)places[0], (long long)last + 1);
    else if (is_regular && count > 2)
        text_format(out, "%lld:%lld:%lld", (long long)places[0], (long long)last + 1, step);
    else
        for (int64_t i = 0; i < MIN(count, MOST_LISTED); i++)
            text_format(out, "%s%lld%s", i ? ", " : "[", (long long)places[i],
                        i + 1 == count ? "]" : "");
    return is_regular || count <= MOST_LISTED;
}

// Elements of a slice that ought to be zero anyway do not fail, and leave gaps in it.
static void close_gaps(Survey *s)
{
    for (int axis = 0; axis < s->scan->shape.rank; axis++) {
        bool *touched = s->touched[axis];
        int64_t first = 0, end = s->scan->shape.dims[axis];
        while (!touched[first])
            first++;
        while (!touched[end - 1])
            end--;
        memset(touched + first, true, (size_t)(end - first));
    }
}

// Any two or three elements lie in some box. They make a slice if they adjoin, or fill an axis.
static bool are_scattered(const Survey *s)
{
    const Shape *shape = &s->scan->shape;
    for (int axis = 0; axis < shape->rank; axis++)
        if (shape->dims[axis] > 1 && !memchr(s->touched[axis], false, (size_t)shape->dims[axis]))
            return false;
    return s->failed <= MOST_STRAYS && s->last - s->first >= 2 * s->failed;
}

static Cause as_box(Arena *arena, Survey *s)
{
    Text slice = {0};
    bool can_be_named = true;
    for (int axis = 0; axis < s->scan->shape.rank; axis++) {
        text_add(&slice, axis ? ", " : "");
        can_be_named &= put_places(&slice, s->touched[axis], s->scan->shape.dims[axis]);
    }
    const char *named = text_finish(&slice, &s->arena);
    Contents c = contents_of(s, OUTLINE_BOX);
    if (!can_be_named || !is_a_region(s, &c))
        return (Cause){0};
    const char *text = arena_format(
        arena, "It is right but for [%s], which is %s. %s", named, in_words(&c),
        advice(&c, "Check the kernel's bounds, above all in a last tile that is not full."));
    return region_with(&c, text);
}

static Cause as_run(Arena *arena, const Survey *s)
{
    Contents c = contents_of(s, OUTLINE_RUN);
    if (!is_a_region(s, &c))
        return (Cause){0};
    const char *text = arena_format(
        arena, "It is right but for elements %lld to %lld in row-major order, which are %s. %s",
        (long long)s->first, (long long)s->last, in_words(&c),
        advice(&c, "Check the size of the launch or the copy."));
    return region_with(&c, text);
}

// Whether every element that fails is beyond all that pass. That is the formula's fault, such as a
// limit that is missing or added, and has nothing to do with their places.
static bool only_extremes_fail(const Survey *s, const View *view)
{
    double lowest = INFINITY, highest = -INFINITY;
    for (int64_t i = 0; i < s->scan->count; i++)
        if (s->scores[i] <= SCORE_LIMIT) {
            lowest = fmin(lowest, element_of(view, i));
            highest = fmax(highest, element_of(view, i));
        }
    for (int64_t i = s->first; i <= s->last; i++)
        if (s->scores[i] > SCORE_LIMIT && element_of(view, i) >= lowest &&
            element_of(view, i) <= highest)
            return false;
    return true;
}

static Cause as_strays(Arena *arena, const Survey *s)
{
    const Evidence *flat = &s->scan->flat;
    if (s->failed > MOST_STRAYS || s->gross < s->failed ||
        s->failed * MOST_STRAYS > s->scan->count ||
        only_extremes_fail(s, flat->input ? flat->input : &flat->exact))
        return (Cause){0};
    Contents c = contents_of(s, OUTLINE_STRAYS);
    if (!c.is_healthy_outside)
        return (Cause){0};
    const char *text = arena_format(
        arena,
        "It is right but for %lld element%s, which %s %s. If the inputs "
        "there are not special, as a tie or a boundary is, look for a race "
        "or a write out of bounds.",
        (long long)s->failed, plural(s->failed), s->failed == 1 ? "is" : "are", in_words(&c));
    return region_with(&c, text);
}

// Whether the capture equals `other` throughout; or is zero, for NULL. A few elements may by
// chance.
static bool is_just(const PairScan *scan, const View *other)
{
    for (int64_t i = 0; i < scan->count; i++)
        if (point_score((Point){other ? element_of(other, i) : 0,
                                element_of(&scan->flat.captured, i)}) != 0)
            return false;
    return scan->count > MOST_STRAYS;
}

// A sample spares most tensors the survey: those that are off nearly everywhere, or just slightly.
static bool may_have_region(const PairScan *scan)
{
    int64_t slight = 0, gross = 0;
    EACH_SPREAD (i, scan->count, PROBES) {
        Point p = scan_at(scan, i);
        double score = point_score(p);
        if (p.captured != 0 &&
            !(scan->flat.input && p.captured == element_of(scan->flat.input, i))) {
            slight += score > SCORE_LIMIT && score <= GROSS_SCORE;
            gross += score > GROSS_SCORE;
        }
    }
    return scan->count <= MOST_SCANNED && slight <= gross + 2 &&
           (double)gross <= MOSTLY * (double)MIN(scan->count, PROBES);
}

Cause pattern_of_region(Arena *arena, const PairScan *scan)
{
    if (!may_have_region(scan))
        return (Cause){0};
    if (is_just(scan, NULL))
        return (Cause){CAUSE_REGION,
                       "It is all zero, as if never written. Check that the kernel ran, "
                       "and had finished when the tensor was read."};
    if (scan->flat.input && is_just(scan, scan->flat.input))
        return (Cause){CAUSE_REGION,
                       "It is its input, unchanged. Check that the kernel ran, and that "
                       "no fusion left this step out."};
    Survey s = survey_of(scan);
    Cause found = {0};
    if (s.failed && !are_scattered(&s)) {
        found = as_box(arena, &s);
        close_gaps(&s);
        found = cause_reproduces(found) ? found : cause_or(found, as_box(arena, &s));
        found = cause_reproduces(found) ? found : cause_or(found, as_run(arena, &s));
    }
    if (s.failed && !cause_reproduces(found))
        found = cause_or(found, as_strays(arena, &s));
    arena_free(&s.arena);
    return found;
}
