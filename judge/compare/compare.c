// Judging each pair: its views are ranked, transposed or reshaped as the options allow, and then
// held to their rule. A pair that cannot be compared is unchecked, and one that no test applies to
// is only measured. Neither counts as passed.
#include "judge/compare/compare.h"
#include "ir/tensorio/capture_keys.h"

#include "judge/bind/origins.h"
#include "judge/compare/ranks.h"

enum { MOST_EXPLAINED = 32 }; // later failures mostly follow from the first

// Each of the shape's axes takes the first unused axis of its size.
static bool transpose_to(View *view, const Shape *shape)
{
    View moved = *view;
    bool used[MAX_RANK] = {0};
    if (view->shape.rank != shape->rank)
        return false;
    for (int axis = 0; axis < shape->rank; axis++) {
        int from = 0;
        while (from < shape->rank && (used[from] || view->shape.dims[from] != shape->dims[axis]))
            from++;
        if (from == shape->rank)
            return false;
        used[from] = true;
        moved.strides[axis] = view->strides[from];
    }
    moved.shape = *shape;
    *view = moved;
    return true;
}

static bool has_extra_leading_one(const Shape *b, const Shape *a)
{
    return b->rank == a->rank + 1 && b->dims[0] == 1 &&
           memcmp(b->dims + 1, a->dims, (size_t)a->rank * sizeof *a->dims) == 0;
}

// Gives B the shape of A, if the options let it.
static bool align_shapes(Arena *arena, TensorPair *pair, const CompareOptions *options)
{
    const Shape *shape = &pair->a.shape;
    const Tolerances *asked = &options->tolerances;
    if (shapes_equal(shape, &pair->b.shape))
        return true;
    if (asked->like == LIKE_POLYGRAPHY && asked->tests[TEST_INDICES])
        return false;
    if (options->allow_transpose && transpose_to(&pair->b, shape)) {
        pair->note = "B was transposed";
        return true;
    }
    bool may_reshape = options->allow_reshape || options->allow_transpose ||
                       (asked->like == LIKE_MAX && has_extra_leading_one(&pair->b.shape, shape));
    if (!may_reshape || shape_count(shape) != shape_count(&pair->b.shape))
        return false;
    if (!view_reshape(&pair->b, shape))
        pair->b =
            view_packed(data_copy(arena, &pair->b, pair->b.dtype)->view.base, pair->b.dtype, shape);
    pair->note = "B was reshaped";
    return true;
}

static bool keep_top(Arena *arena, View *view, int64_t k, int axis)
{
    int rank = view->shape.rank;
    if (axis < -rank || axis >= rank)
        return false;
    *view = top_indices(arena, view, axis < 0 ? axis + rank : axis, k);
    return true;
}

static const char *why_unreadable(const Data *data)
{
    if (data->view.dtype && !dtype_is_real(view_as_pairs(data->view).dtype))
        return "its elements are not numbers";
    return data->view.base ? NULL : data->absence ? data->absence : "its elements are absent";
}

// The NaNs and infinities of a tensor as it is in its file.
static NonFinite non_finite_in(const Data *data, int threads)
{
    View view = view_as_pairs(data->view);
    return metrics_measure(&view, &view, threads).in_a;
}

// The index tolerance leaves out that many at the end of each row. Polygraphy passes what is left,
// even if that is nothing.
static bool leaves_no_index(const Criteria *rule, const Shape *shape)
{
    int64_t width = shape->rank ? shape->dims[shape->rank - 1] : 1;
    return rule->tests[TEST_INDICES] && rule->like != LIKE_POLYGRAPHY && width > 0 &&
           rule->thresholds[TEST_INDICES] >= (double)width;
}

// Where several keys each give a part, a failure goes by the one that has the worst element.
static void name_worst_key(TensorPair *pair)
{
    Arena scratch = {0};
    const Origins origins = origins_of(&scratch, pair->key);
    if (origins.places)
        pair->name = origin_at(&origins, pair->ruling->metrics.max_abs.at);
    pair->rank = origins.are_shares ? ranked_key(pair->name).rank : pair->rank;
    arena_free(&scratch);
}

// Rounding to the nearest step errs by 0.29 of one in the root mean square, and by half at most.
// But a quantiser also rounds its scales, and clips the outliers that it deems unimportant. With a
// very uneven importance matrix, llama.cpp's reaches 0.32 in all, and takes half off one element.
#define STEPS_OF_ALL 0.45
#define STEPS_OF_ONE 2.0
#define SHARE_CLIPPED 0.5

// Unless the user has said how to judge it, a quantised tensor is held to its own steps.
static Tolerances tolerances_for(Arena *arena, const TensorPair *pair, const Tolerances *asked)
{
    static const StoredBlocks PLAIN = {0};
    const StoredBlocks *a = pair->a_blocks ? pair->a_blocks : &PLAIN,
                       *b = pair->b_blocks ? pair->b_blocks : &PLAIN;
    bool is_chosen =
        asked->like != LIKE_IRLENS || tolerances_cover(asked, recorded_key(pair->name));
    for (Test test = 0; test < TEST_COUNT; test++)
        is_chosen |= asked->tests[test];
    if (is_chosen || !(a->type || b->type))
        return *asked;
    Tolerances own = {.tests = {[TEST_SIMPLE] = true, [TEST_L2] = true},
                      .infinities_equal = asked->infinities_equal,
                      .validate = asked->validate};
    per_name_set(arena, &own.rtol, "", SHARE_CLIPPED);
    per_name_set(arena, &own.atol, "",
                 rounded_up(STEPS_OF_ONE * (a->widest_step + b->widest_step)));
    per_name_set(arena, &own.thresholds[TEST_L2], "",
                 rounded_up(STEPS_OF_ALL * (a->norm_of_steps + b->norm_of_steps)));
    return own;
}

static PairOutcome judge_views(Comparison *comparison, TensorPair *pair,
                               const CompareOptions *options, bool is_ranked)
{
    const Tolerances tolerances =
        is_ranked ? options->tolerances
                  : tolerances_for(&comparison->arena, pair, &options->tolerances);
    Ruling found =
        judge_tensors(&tolerances, recorded_key(pair->name), &pair->a, &pair->b, options->threads);
    const Criteria rule = found.rule;
    // A tolerance would replace the steps, and not add to them.
    if (rule.tests[TEST_L2] && !options->tolerances.tests[TEST_L2])
        found.needed = (Bound){INFINITY, rounded_up(found.metrics.max_abs.value)};
    // Indices would hide a NaN. Polygraphy lets them.
    if (is_ranked && rule.validate && rule.like != LIKE_POLYGRAPHY) {
        NonFinite a = non_finite_in(pair->a_data, options->threads),
                  b = non_finite_in(pair->b_data, options->threads);
        found.is_invalid = a.nans || a.infinities || b.nans || b.infinities;
    }
    found.passed &= !found.is_invalid;
    if (found.passed && leaves_no_index(&rule, &pair->a.shape)) {
        pair->note = "the index tolerance leaves out every entry";
        return PAIR_UNCHECKED;
    }
    pair->ruling = arena_copy(&comparison->arena, &found, sizeof found);
    pair->compared = true;
    if (pair->basis == BASIS_NEAR) {
        pair->note = "only near, and so perhaps another value";
        return PAIR_UNCHECKED;
    }
    if (!found.passed && pair->key && !is_ranked)
        name_worst_key(pair);
    if (found.failed[TEST_SIMPLE] && !is_ranked && comparison->counts[PAIR_FAILED] < MOST_EXPLAINED)
        pair->cause = cause_from_tensors(
            &comparison->arena,
            &(Evidence){pair->b, pair->a, .rtol = rule.bound.rtol, .atol = rule.bound.atol});
    for (Test test = 0; found.passed && test < TEST_COUNT; test++)
        if (rule.tests[test])
            return PAIR_PASSED;
    return found.passed ? PAIR_MEASURED : PAIR_FAILED;
}

static PairOutcome judge_pair(Comparison *comparison, TensorPair *pair,
                              const CompareOptions *options)
{
    Arena *arena = &comparison->arena;
    pair->note = why_unreadable(pair->a_data);
    pair->note = pair->note ? pair->note : why_unreadable(pair->b_data);
    if (pair->note)
        return PAIR_UNCHECKED;
    pair->a = view_as_pairs(pair->a_data->view);
    pair->b = view_as_pairs(pair->b_data->view);

    int64_t k = (int64_t)per_name_get(&options->tolerances.top_k, recorded_key(pair->name), 0);
    int axis = (int)per_name_get(&options->tolerances.top_axis, recorded_key(pair->name), -1);
    // A NaN ranks last, so the indices would not show it.
    if (k && pair->basis != BASIS_NEAR && options->tolerances.like == LIKE_IRLENS &&
        !options->tolerances.validate &&
        !non_finite_in(pair->a_data, options->threads).nans !=
            !non_finite_in(pair->b_data, options->threads).nans) {
        pair->note = "only one side holds NaN, which has no rank";
        return PAIR_FAILED;
    }
    if (k && !(keep_top(arena, &pair->a, k, axis) && keep_top(arena, &pair->b, k, axis))) {
        pair->note = arena_format(arena, "it has no axis %d to take the top of", axis);
        return PAIR_UNCHECKED;
    }
    if (k)
        pair->note = arena_format(arena, "as the indices of the top %lld", (long long)k);
    if (!align_shapes(arena, pair, options)) {
        pair->note = "the shapes differ";
        return PAIR_FAILED;
    }
    return judge_views(comparison, pair, options, k > 0);
}

void comparison_judge(Comparison *comparison, const CompareOptions *options)
{
    EACH (pair, comparison->pairs) {
        if (!options->fail_fast || !comparison->counts[PAIR_FAILED])
            pair->outcome = judge_pair(comparison, pair, options);
        comparison->counts[pair->outcome]++;
    }
}
