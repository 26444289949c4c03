// The ways of computing that only one engine has. None is in the budget of every engine.
//
// Where a habit's error can be reproduced, the capture must match that, as closely as any other.
// Where it can only be bounded, the capture must name the engine, or its error must look the part.
#include "runtime/check/checker.h"

// As a root-mean-square score. A habit's term is an upper bound, of which real kernels use little.
#define LEAST_USE_OF_HABIT 0.05

typedef struct KnownHabit {
    const char *framework; // as a capture's metadata names it
    const char *cause;     // NULL if it is enough that the capture fits
} KnownHabit;

static const KnownHabit HABITS[HABIT_COUNT] = {
    [HABIT_ROUNDED_CHIRP] = {"onnxruntime"},
    [HABIT_ADDED_STEPS] = {"onnxruntime"},
    [HABIT_WHOLE_LEVELS] = {"onnxruntime"},
    [HABIT_OWN_CONSTANTS] = {NULL},
    [HABIT_OWN_WEIGHTS] = {NULL},
    [HABIT_SLIDING_TOTAL] = {"onnxruntime",
                             "The error is within that of one total slid along the channels, which "
                             "keeps the roundings of the earlier ones. Sum each window afresh."},
    [HABIT_ONE_PASS] = {"onnxruntime",
                        "The error is within that of a variance taken as E[x^2] - E[x]^2. Subtract "
                        "the mean before squaring, or use Welford's method."},
    [HABIT_NARROW_PARTIALS] = {"torch",
                               "The error is within that of partial sums or products that are kept "
                               "in 16 bits. Accumulate in f32, as is usual."},
};

unsigned habits_of_engine(const Model *model, const TensorSet *capture)
{
    // ATen's operators have no specification but PyTorch's own kernels.
    const char *framework = map_get(&capture->metadata, "framework");
    if (!framework && model->dialect == DIALECT_FX)
        framework = "torch";
    unsigned habits = 0;
    for (Habit habit = 0; habit < HABIT_COUNT; habit++)
        if (HABITS[habit].cause && same(framework, HABITS[habit].framework))
            habits |= 1U << habit;
    return habits;
}

// That of the first which is only bounded, or NULL.
static const char *cause_among(unsigned habits)
{
    for (Habit habit = 0; habit < HABIT_COUNT; habit++)
        if (habits & 1U << habit && HABITS[habit].cause)
            return HABITS[habit].cause;
    return NULL;
}

static Dim elements_of_a_statistic(const Shape *shape)
{
    bool are_images = shape->rank > 3 && shape->dims[0];
    return are_images    ? shape_count(shape) / shape->dims[0]
           : shape->rank ? shape->dims[shape->rank - 1]
                         : 1;
}

static bool looks_like(const Checker *c, const Span *span, Trial *trial, unsigned habits)
{
    const View *captured = &standing_of(c, span->value)->captured->view;
    const Shape *shape = &captured->shape;
    if (!trial->exact->is_float || !trial->captured->is_float)
        return true;
    // A variance's error is one for a whole row, or at most for a whole image. It is far below its
    // term if the sums are blocked.
    return habits & 1U << HABIT_ONE_PASS
               ? error_could_be_a_habits(trial, captured, 0, elements_of_a_statistic(shape))
               : error_could_be_a_habits(trial, captured, LEAST_USE_OF_HABIT, 1);
}

static bool fits_with(Checker *c, Span *span, const Judgement *finding, unsigned habits,
                      bool must_look_so)
{
    Rules rules = c->rules;
    rules.thorough = true;
    rules.habits |= habits;
    Trial trial;
    trial_replay(&trial, c, span, rules);
    bool fits =
        trial_clears(&trial, finding) && (!must_look_so || looks_like(c, span, &trial, habits));
    trial_end(&trial, c, span);
    return fits;
}

static bool is_lacking_in_graph(const Key *key)
{
    return key->way == WAY_NONE || key->way == WAY_FUSED || key->way == WAY_FOLDED;
}

// Whether the engine computed something on its way to `value` that this graph does not, as a
// convolution is before the norm that has been folded into it. A weight's may be anywhere.
static bool follows_folded_work(const Checker *c, const Value *value)
{
    const Matching *matching = &c->report->matching;
    const size_t *counts = matching->counts;
    bool has_any = counts[WAY_NONE] || counts[WAY_FUSED] || counts[WAY_FOLDED], follows = false;
    if (!has_any || !value->producer)
        return has_any;
    EACH (key, matching->keys) {
        if (*key == standing_of(c, value)->key)
            break;
        bool is_result = (*key)->value && (*key)->value->producer;
        follows = is_lacking_in_graph(*key) || (follows && !is_result);
    }
    return follows;
}

static unsigned untried_habits(const Checker *c, const Span *span)
{
    unsigned ruled_out = follows_folded_work(c, span->value) ? 0 : 1U << HABIT_OWN_WEIGHTS;
    return span->habits & ~c->rules.habits & ~ruled_out;
}

bool clears_with_habits(Checker *c, Span *span, const Judgement *finding, Rules *rules)
{
    unsigned untried = untried_habits(c, span);
    // Each subset, from the least up: the engine need not have them all.
    for (unsigned habits = untried & -untried; habits; habits = (habits - untried) & untried)
        if (fits_with(c, span, finding, habits, cause_among(habits) != NULL)) {
            rules->habits |= habits;
            return true;
        }
    return false;
}

bool explain_by_habit(Checker *c, Span *span, Judgement *j)
{
    unsigned untried = untried_habits(c, span);
    if (!cause_among(untried) || !fits_with(c, span, j, untried, false))
        return false;
    j->verdict = VERDICT_IMPRECISE;
    j->cause = (Cause){"precision", cause_among(untried)};
    return true;
}
