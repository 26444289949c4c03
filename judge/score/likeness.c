// Whether an error looks like that of the term which would excuse it. A split sum's budget is up to
// three times as wide as the tight one, so all of these must hold as well:
// - The errors have no mean and do not follow the values' signs, which rules out a wrong scale or
//   offset.
// - Their root mean square is well within the budget, which rules out a fault that is spread over
//   all elements, and a total that is rounded at each term.
// - They exceed the tight budget in a fair share of the elements where the term gives most room,
//   which rules out a kernel that does not split and spoils a few elements.
// - They do not fall when the sums drop their last 1, 2, 4... terms, which rules out a dropped
//   tail, however small.
//
// The tests are statistical, and tell little of a value with a few dozen elements. A kernel that
// does split can hide one element's error of up to about ten roundings of a typical element.
#include "judge/score/likeness.h"

#include "runtime/ops/math/totals.h"
#include "runtime/tensor/noise.h"

#define BY_CHANCE 4.0  // standard errors, which any estimate is allowed
#define MOST_BIAS 0.2  // as a correlation of the errors with 1, or with the values' signs
#define FAR_WIDER 8.0  // in deviations. Kernels use a quarter of a term, so this is twice the room
#define NEEDS_ROOM 2.0 // a tight score that one rounding cannot reach
#define SHARE_IN_NEED 0.2 // two parts of a split sum give about 0.5, and none gives under 0.02
#define MOST_LEFT_BY_A_TAIL 0.7 // a dropped tail must leave no more of the squared error than this
#define MOST_LOSS 1.25          // on the way there, by chance
// With this much room, nine in ten of a rounding's errors need some, and a slice of so many
// elements never has as small a share of them by chance.
#define VASTLY_WIDER 64.0
#define FEWEST_IN_A_SLICE 15.0
#define SHARE_IF_SPARED 0.1
// As correlations. The factors' rounding is all of TF32's error, and a good part of autocast's.
#define LEAST_FOLLOWING 0.25
#define SURELY_FOLLOWING 0.9

static Expr *in_deviations(Trial *trial, Expr *x)
{
    Record *r = &trial->eval.record;
    Expr *z = MAP(r, FN_DIV, x, MAP(r, FN_SQRT, trial->variance));
    return MAP(r, FN_SELECT, MAP(r, FN_IS_FINITE, z), z, expr_float(r, 0));
}

static double dot(Trial *trial, Expr *a, Expr *b)
{
    return trial_total(trial, MAP(&trial->eval.record, FN_MUL, a, b));
}

// Each element's distance from `exact`, in units of the trial's budget.
static Expr *scores_against(Trial *trial, Expr *exact, bool may_shrink)
{
    Record *r = &trial->eval.record;
    Expr *z = in_deviations(trial, MAP(r, FN_SUB, trial->captured, exact));
    if (may_shrink) {
        Expr *size = in_deviations(trial, exact);
        double growth = dot(trial, z, size) / dot(trial, size, size);
        z = MAP(r, FN_SUB, z, MAP(r, FN_MUL, size, expr_float(r, fmin(growth, 0))));
    }
    return z;
}

// Equal values round alike, so a run of them along any axis, such as padding, is one sample.
static Expr *is_a_sample(Trial *trial)
{
    Record *r = &trial->eval.record;
    Expr *exact = trial->exact, *one = expr_int(r, 1),
         *is_new = expr_broadcast(r, one, &exact->shape);
    for (int axis = 0; axis < exact->shape.rank; axis++) {
        Dim pairs = exact->shape.dims[axis] - 1;
        if (pairs < 1)
            continue;
        Expr *repeats = MAP(r, FN_EQUAL, expr_slice(r, exact, axis, 0, pairs, 1),
                            expr_slice(r, exact, axis, 1, pairs, 1));
        Shape edge = exact->shape;
        edge.dims[axis] = 1;
        Expr *parts[] = {expr_broadcast(r, one, &edge), MAP(r, FN_XOR, repeats, one)};
        is_new = MAP(r, FN_AND, is_new, expr_concat(r, parts, 2, axis));
    }
    return MAP(r, FN_AND, is_new, MAP(r, FN_IS_FINITE, MAP(r, FN_DIV, exact, trial->variance)));
}

Errors errors_of(Trial *trial, bool may_shrink)
{
    Record *r = &trial->eval.record;
    Errors errors = {.trial = trial, .is_sample = is_a_sample(trial)};
    errors.scores = MAP(r, FN_SELECT, errors.is_sample,
                        scores_against(trial, trial->exact, may_shrink), expr_float(r, 0));
    if (!record_finds_large(r, &trial->exact->shape))
        record_compute(r, (Expr *[]){errors.is_sample, errors.scores}, 2);
    errors.count = trial_total(trial, errors.is_sample);
    errors.use = sqrt(dot(trial, errors.scores, errors.scores) / errors.count);
    return errors;
}

bool errors_use_at_most(const Errors *errors, double most)
{
    return errors->use <= most + BY_CHANCE / sqrt(errors->count);
}

// Whether the mean of `products` is within `limit` times `scale`, or chance.
static bool is_slight(const Errors *errors, Expr *products, double scale, double limit, Dim sharing)
{
    double chance = BY_CHANCE * sqrt((double)MAX(sharing, 1) / errors->count);
    return fabs(trial_total(errors->trial, products)) <= (limit + chance) * scale * errors->count;
}

bool errors_are_unbiased(const Errors *errors, Dim sharing)
{
    Record *r = &errors->trial->eval.record;
    Expr *z = errors->scores,
         *is_negative = MAP(r, FN_LESS, errors->trial->exact, expr_float(r, 0));
    return is_slight(errors, z, errors->use, MOST_BIAS, sharing) &&
           is_slight(errors, MAP(r, FN_SELECT, is_negative, MAP(r, FN_NEG, z), z), errors->use,
                     MOST_BIAS, sharing);
}

bool errors_differ_from_neighbours(const Errors *errors, double most_correlation)
{
    Record *r = &errors->trial->eval.record;
    Expr *z = errors->scores;
    for (int axis = 0; axis < z->shape.rank; axis++) {
        Dim pairs = z->shape.dims[axis] - 1;
        if (pairs > 0 && !is_slight(errors,
                                    MAP(r, FN_MUL, expr_slice(r, z, axis, 0, pairs, 1),
                                        expr_slice(r, z, axis, 1, pairs, 1)),
                                    errors->use * errors->use, most_correlation, 1))
            return false;
    }
    return true;
}

// The span's value under other rules, in the trial's record. NULL if it cannot be computed.
static Tensor *computed_beside(Trial *trial, Rules rules)
{
    Span *span = trial->span;
    Held **slots = held_slots(&trial->eval, 2);
    // The trial borrows the replay's result, which the next replay would free.
    held_assign(&slots[0], span->replayer->frame.held[span->value->id]);
    Observations seen = span->seen;
    span_compute(span, rules, &slots[1]);
    span->seen = seen;
    return slots[1] ? held_tensor(&trial->eval, slots[1]) : NULL;
}

static bool spares_a_slice(Trial *trial, Expr *has_room, Expr *uses_room)
{
    Record *r = &trial->eval.record;
    Expr *flags[] = {MAP(r, FN_FROM_INT, has_room), MAP(r, FN_FROM_INT, uses_room)};
    const Shape *shape = &has_room->shape;
    for (int axis = 0; axis < shape->rank; axis++) {
        if (shape->dims[axis] < 2)
            continue;
        Axes others = axes_from(0, shape->rank) & ~(1U << axis);
        Expr *with_room = expr_reduce(r, FN_ADD, flags[0], others),
             *using = expr_reduce(r, FN_ADD, flags[1], others);
        Expr *is_spared =
            MAP(r, FN_AND, MAP(r, FN_LESS, expr_float(r, FEWEST_IN_A_SLICE), with_room),
                MAP(r, FN_LESS, using, MAP(r, FN_MUL, with_room, expr_float(r, SHARE_IF_SPARED))));
        if (trial_total(trial, is_spared) > 0)
            return true;
    }
    return false;
}

// A kernel that is exact but for a few spoilt elements would fit the wider budget too.
static bool room_is_used(const Errors *errors, bool in_every_slice)
{
    Trial *trial = errors->trial;
    Record *r = &trial->eval.record;
    Tensor *x = computed_beside(trial, trial->span->rules);
    if (!x)
        return true;
    Expr *variance = t_noise(&trial->eval, x),
         *error = MAP(r, FN_SUB, trial->captured, trial->exact);
    variance = variance ? variance : expr_float(r, 0); // an exact node, as a negation is
    Expr *has_room = MAP(r, FN_LESS, MAP(r, FN_MUL, variance, expr_float(r, FAR_WIDER * FAR_WIDER)),
                         trial->variance);
    Expr *needs_it =
        MAP(r, FN_LESS, MAP(r, FN_MUL, variance, expr_float(r, NEEDS_ROOM * NEEDS_ROOM)),
            MAP(r, FN_MUL, error, error));
    has_room = MAP(r, FN_AND, has_room, errors->is_sample);
    if (in_every_slice) {
        Expr *wide = MAP(r, FN_MUL, variance, expr_float(r, VASTLY_WIDER * VASTLY_WIDER));
        Expr *has_much = MAP(r, FN_AND, errors->is_sample, MAP(r, FN_LESS, wide, trial->variance));
        if (spares_a_slice(trial, has_much, MAP(r, FN_AND, has_much, needs_it)))
            return false;
    }
    double expected = SHARE_IN_NEED * trial_total(trial, has_room);
    return trial_total(trial, MAP(r, FN_AND, has_room, needs_it)) >=
           expected - BY_CHANCE * sqrt(expected);
}

bool errors_are_where_room_is(const Errors *errors)
{
    return room_is_used(errors, false);
}

bool errors_are_wherever_room_is(const Errors *errors)
{
    return room_is_used(errors, true);
}

typedef struct Narrowing {
    int bits;
    Function cut;
} Narrowing;

static void narrow_factors(void *context, Eval *e, LoweringCall *invoked)
{
    const Narrowing *narrowing = context;
    Record *r = &e->record;
    if (invoked->lowering != LOWERING_MATMUL && invoked->lowering != LOWERING_CONVOLUTION)
        return;
    for (int i = 0; i < 2 && t_is_float(*invoked->operands[i]); i++) {
        Tensor *x = *invoked->operands[i];
        Expr *exponent = MAP(r, FN_FLOOR, MAP(r, FN_LOG2, MAP(r, FN_ABS, x->value)));
        Expr *unit = MAP(r, FN_EXP2, MAP(r, FN_ADD, exponent, expr_float(r, 1 - narrowing->bits)));
        Expr *cut = MAP(r, FN_MUL, MAP(r, narrowing->cut, MAP(r, FN_DIV, x->value, unit)), unit);
        *invoked->operands[i] =
            t_with(e, x, MAP(r, FN_SELECT, MAP(r, FN_IS_FINITE, cut), cut, x->value), x->noise);
    }
}

// A few elements may carry both, so chance is reckoned from the products and not from their number.
static bool follows(Trial *trial, Expr *error, Expr *effect)
{
    Expr *products = MAP(&trial->eval.record, FN_MUL, error, effect);
    double common = trial_total(trial, products),
           correlation = common / sqrt(dot(trial, error, error) * dot(trial, effect, effect));
    return correlation > SURELY_FOLLOWING ||
           (correlation > LEAST_FOLLOWING &&
            common > BY_CHANCE * sqrt(dot(trial, products, products)));
}

bool error_follows_rounded_factors(Trial *trial, int bits)
{
    static const Function CUTS[] = {FN_RINT, FN_TRUNC};
    Record *r = &trial->eval.record;
    Span *span = trial->span;
    Expr *error = in_deviations(trial, MAP(r, FN_SUB, trial->captured, trial->exact));
    for (size_t i = 0; i < COUNT_OF(CUTS); i++) {
        Rules rules = span->rules;
        rules.hook = &(Hook){narrow_factors, &(Narrowing){bits, CUTS[i]}};
        span->replayer->frame.drops_noise = true;
        Tensor *x = computed_beside(trial, rules);
        span->replayer->frame.drops_noise = false;
        if (x &&
            follows(trial, error, in_deviations(trial, MAP(r, FN_SUB, x->value, trial->exact))))
            return true;
    }
    return false;
}

typedef struct Cut {
    Dim dropped;
    bool applies;
} Cut;

static void drop_tail(void *context, Eval *e, LoweringCall *invoked)
{
    Cut *cut = context;
    if (invoked->lowering == LOWERING_SUM)
        cut->applies |= math_drop_last_terms(e, invoked, cut->dropped);
}

static double squared_error(Trial *trial, Expr *exact)
{
    Expr *z = scores_against(trial, exact, true); // of like terms, a tail is mostly a scale
    return dot(trial, z, z);
}

// A healthy sum is worse off for losing a single term, so this seldom takes more than one replay.
bool error_is_a_dropped_tail(Trial *trial)
{
    const Span *span = trial->span;
    if (!(span->seen.lowerings & 1U << LOWERING_SUM))
        return false;
    double whole = squared_error(trial, trial->exact), least = whole;
    for (Cut cut = {1}; least > MOST_LEFT_BY_A_TAIL * whole; cut = (Cut){2 * cut.dropped}) {
        Rules rules = span->rules;
        rules.hook = &(Hook){drop_tail, &cut};
        span->replayer->frame.drops_noise = true;
        Tensor *x = computed_beside(trial, rules);
        span->replayer->frame.drops_noise = false;
        double left = x && cut.applies ? squared_error(trial, x->value) : NAN;
        if (!(left <= MOST_LOSS * least))
            return false;
        least = fmin(least, left);
    }
    return whole > 0;
}

bool all_representable(const View *view, DType dtype)
{
    bool all = true;
    for (int64_t i = 0, count = view->dtype == dtype ? 0 : shape_count(&view->shape);
         all && i < count; i++) {
        double element = view_get(view, i).f;
        all = round_to_float(element, dtype) == element || isnan(element);
    }
    view_note_read(view);
    return all;
}
