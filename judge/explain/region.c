// A tensor that is right but for a slice, its end, or a few elements.
#include "judge/explain/patterns.h"

enum { MOST_STRAYS = 8, MOST_LISTED = 4, PROBES = 1024 };
#define GROSS_SCORE (4 * SCORE_LIMIT) // a region is far off, and not the fringe of a smaller fault
#define MOSTLY 0.7

typedef struct Survey {
    Arena arena;
    const Evidence *evidence;
    Shape shape;
    int64_t count, failed, gross, first, last;
    float *scores;
    bool *touched[MAX_RANK]; // for each place along an axis, whether an element there fails
} Survey;

// The elements from `first` to `last`; or, with `is_box`, those in touched places alone.
typedef struct Part {
    bool is_box;
    int64_t first, last;
} Part;

typedef struct Tally {
    int64_t inside, zeros, nans, negated, as_input, repeated;
    double squares_outside;
} Tally;

static void take_survey(Survey *s)
{
    const Evidence *evidence = s->evidence;
    s->scores = NEW_ARRAY(&s->arena, float, (size_t)s->count);
    for (int axis = 0; axis < s->shape.rank; axis++)
        s->touched[axis] = NEW_ARRAY(&s->arena, bool, (size_t)s->shape.dims[axis]);
    for (int64_t i = 0; i < s->count; i++) {
        double score = error_score(element_of(&evidence->exact, i),
                                   element_of(&evidence->captured, i), evidence_reach(evidence, i));
        s->scores[i] = (float)fmin(score, 1e30);
        if (score <= SCORE_LIMIT)
            continue;
        s->first = s->failed++ ? s->first : i;
        s->last = i;
        s->gross += score > GROSS_SCORE;
        for (int64_t rest = i, axis = s->shape.rank; axis-- > 0; rest /= s->shape.dims[axis])
            s->touched[axis][rest % s->shape.dims[axis]] = true;
    }
}

static bool is_inside(const Survey *s, Part part, int64_t i)
{
    if (!part.is_box)
        return i >= part.first && i <= part.last;
    for (int axis = s->shape.rank; axis-- > 0; i /= s->shape.dims[axis])
        if (!s->touched[axis][i % s->shape.dims[axis]])
            return false;
    return true;
}

static void count_element(const Survey *s, Tally *tally, int64_t i, int64_t period)
{
    const Evidence *evidence = s->evidence;
    double captured = element_of(&evidence->captured, i);
    tally->inside++;
    tally->zeros += captured == 0;
    tally->nans += isnan(captured) != 0;
    tally->negated += error_score(-element_of(&evidence->exact, i), captured,
                                  evidence_reach(evidence, i)) <= SCORE_LIMIT;
    tally->as_input += evidence->input && captured == element_of(evidence->input, i);
    tally->repeated +=
        period && i >= period && captured == element_of(&evidence->captured, i - period);
}

// How far before the first bad element its value last stood, as in a buffer that is used again.
static int64_t period_of(const Survey *s)
{
    const View *captured = &s->evidence->captured;
    double value = element_of(captured, s->first);
    for (int64_t i = s->first; i-- > 0;)
        if (element_of(captured, i) == value &&
            (s->last == s->first ||
             element_of(captured, i + 1) == element_of(captured, s->first + 1)))
            return s->first - i;
    return 0;
}

static Tally tally_part(const Survey *s, Part part)
{
    Tally tally = {0};
    int64_t period = period_of(s);
    for (int64_t i = 0; i < s->count; i++)
        if (is_inside(s, part, i))
            count_element(s, &tally, i, period);
        else
            tally.squares_outside += (double)s->scores[i] * s->scores[i];
    return tally;
}

static bool rest_is_healthy(const Survey *s, const Tally *tally)
{
    return !s->evidence->variance.base ||
           tally->squares_outside <=
               HEALTHY_SCORE * HEALTHY_SCORE * (double)(s->count - tally->inside);
}

static bool is_a_region(const Survey *s, const Tally *tally)
{
    bool is_untouched = tally->zeros == tally->inside || tally->as_input == tally->inside;
    bool is_spoilt = is_untouched || ((double)s->gross >= MOSTLY * (double)tally->inside &&
                                      2 * tally->inside <= s->count);
    return tally->inside > 1 && tally->inside < s->count && is_spoilt && rest_is_healthy(s, tally);
}

static const char *contents(const Tally *tally)
{
    return tally->zeros == tally->inside      ? "zero, as if never written"
           : tally->nans == tally->inside     ? "NaN"
           : tally->as_input == tally->inside ? "stale: the input is still there"
           : tally->repeated == tally->inside && tally->inside > 1
               ? "stale: a copy of earlier elements"
           : tally->negated == tally->inside ? "of the wrong sign"
                                             : "far off";
}

// The tensors show where it is wrong, and only what it holds there hints at why.
static const char *advice(const Tally *tally, const char *on_memory)
{
    return tally->nans == tally->inside
               ? "Look for 0/0 or an overflow there, or for memory that was never written."
           : tally->zeros == tally->inside || tally->as_input == tally->inside
               ? on_memory
               : "See what sets that part apart: padding, a mask, its inputs, or the edge of a "
                 "tile.";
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
    for (int axis = 0; axis < s->shape.rank; axis++) {
        bool *touched = s->touched[axis];
        int64_t first = 0, end = s->shape.dims[axis];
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
    for (int axis = 0; axis < s->shape.rank; axis++)
        if (s->shape.dims[axis] > 1 &&
            !memchr(s->touched[axis], false, (size_t)s->shape.dims[axis]))
            return false;
    return s->failed <= MOST_STRAYS && s->last - s->first >= 2 * s->failed;
}

static const char *as_box(Arena *arena, Survey *s)
{
    Tally tally = tally_part(s, (Part){true});
    if (!is_a_region(s, &tally))
        return NULL;
    Text slice = {0};
    bool can_be_named = true;
    for (int axis = 0; axis < s->shape.rank; axis++) {
        text_add(&slice, axis ? ", " : "");
        can_be_named &= put_places(&slice, s->touched[axis], s->shape.dims[axis]);
    }
    const char *named = text_finish(&slice, &s->arena);
    return can_be_named
               ? arena_format(
                     arena, "It is right but for [%s], which is %s. %s", named, contents(&tally),
                     advice(
                         &tally,
                         "Check the kernel's bounds, above all in a last tile that is not full."))
               : NULL;
}

static const char *as_run(Arena *arena, const Survey *s)
{
    Tally tally = tally_part(s, (Part){false, s->first, s->last});
    return is_a_region(s, &tally)
               ? arena_format(arena,
                              "It is right but for elements %lld to %lld in row-major order, which "
                              "are %s. %s",
                              (long long)s->first, (long long)s->last, contents(&tally),
                              advice(&tally, "Check the size of the launch or the copy."))
               : NULL;
}

// Whether every element that fails is beyond all that pass. That is the formula's fault, such as a
// limit that is missing or added, and has nothing to do with their places.
static bool only_extremes_fail(const Survey *s, const View *view)
{
    double lowest = INFINITY, highest = -INFINITY;
    for (int64_t i = 0; i < s->count; i++)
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

static const char *as_strays(Arena *arena, const Survey *s)
{
    const Evidence *evidence = s->evidence;
    if (s->failed > MOST_STRAYS || s->gross < s->failed || s->failed * MOST_STRAYS > s->count ||
        only_extremes_fail(s, evidence->input ? evidence->input : &evidence->exact))
        return NULL;
    Tally tally = {0};
    for (int64_t i = 0; i < s->count; i++)
        if (s->scores[i] > SCORE_LIMIT)
            count_element(s, &tally, i, 0);
        else
            tally.squares_outside += (double)s->scores[i] * s->scores[i];
    return rest_is_healthy(s, &tally)
               ? arena_format(arena,
                              "It is right but for %lld element%s, which %s %s. If the inputs "
                              "there are not special, as a tie or a boundary is, look for a race "
                              "or a write out of bounds.",
                              (long long)s->failed, plural(s->failed),
                              s->failed == 1 ? "is" : "are", contents(&tally))
               : NULL;
}

static bool is_all_zero(const View *view)
{
    for (int64_t i = 0, count = shape_count(&view->shape); i < count; i++)
        if (element_of(view, i) != 0)
            return false;
    return true;
}

static bool is_its_input(const Evidence *evidence)
{
    for (int64_t i = 0, count = evidence_count(evidence); evidence->input && i < count; i++)
        if (error_score(element_of(evidence->input, i), element_of(&evidence->captured, i), 0) != 0)
            return false;
    return evidence->input != NULL;
}

// A sample spares most tensors the survey: those that are off nearly everywhere, or just slightly.
static bool may_have_region(const Evidence *evidence)
{
    int64_t count = evidence_count(evidence), slight = 0, gross = 0;
    for (int64_t n = 0; n < MIN(count, PROBES); n++) {
        int64_t i = spread_index(count, PROBES, n);
        double captured = element_of(&evidence->captured, i);
        double score =
            error_score(element_of(&evidence->exact, i), captured, evidence_reach(evidence, i));
        if (captured != 0 && !(evidence->input && captured == element_of(evidence->input, i))) {
            slight += score > SCORE_LIMIT && score <= GROSS_SCORE;
            gross += score > GROSS_SCORE;
        }
    }
    return count <= MOST_ELEMENTS && slight <= gross + 2 &&
           (double)gross <= MOSTLY * (double)MIN(count, PROBES);
}

Cause pattern_of_region(Arena *arena, const Evidence *evidence)
{
    Survey s = {
        .evidence = evidence, .shape = evidence->exact.shape, .count = evidence_count(evidence)};
    if (!may_have_region(evidence))
        return (Cause){0};
    if (s.count > MOST_STRAYS && is_all_zero(&evidence->captured))
        return (Cause){CAUSE_REGION,
                       "It is all zero, as if never written. Check that the kernel ran, "
                       "and had finished when the tensor was read."};
    if (s.count > MOST_STRAYS && is_its_input(evidence))
        return (Cause){CAUSE_REGION,
                       "It is its input, unchanged. Check that the kernel ran, and that "
                       "no fusion left this step out."};
    take_survey(&s);
    const char *text = NULL;
    if (s.failed && !are_scattered(&s)) {
        text = as_box(arena, &s);
        close_gaps(&s);
        text = text ? text : as_box(arena, &s);
        text = text ? text : as_run(arena, &s);
    }
    if (s.failed && !text)
        text = as_strays(arena, &s);
    arena_free(&s.arena);
    return text ? (Cause){CAUSE_REGION, text} : (Cause){0};
}
