// Holding a value of B against one of A. Neither is rounded, so they differ only by a fault, or by
// the rounding of constants. The budget is what rounding could do in the two regions together.
#include "judge/equiv/shards.h"
#include "runtime/tensor/noise.h"

#include <float.h>

#define EXACT_TOLERANCE 1e-11 // relative; far above double's rounding, and far below f32's

// A mask's huge elements must not excuse the others.
static double small_element(const Sketch *sketch, double quantile)
{
    return fmin(sketch_magnitude(sketch, quantile), 1);
}

static Expr *zero_unless_finite(Record *r, Expr *x)
{
    return MAP(r, FN_SELECT, MAP(r, FN_IS_FINITE, x), x, expr_float(r, 0));
}

// B's elements, with A's in place of those that the demand leaves free.
static Expr *as_demanded(Record *r, Expr *a, DType dtype, Expr *b, Demand demand)
{
    if (demand == DEMAND_EQUAL)
        return b;
    if (!a->is_float)
        return demand == DEMAND_FINITE ? a : b;
    if (demand == DEMAND_FINITE)
        b = MAP(r, FN_SELECT, MAP(r, FN_IS_FINITE, b), a, b);
    // Beyond its dtype's range it is infinite in any real run. Too large to square, it has no
    // budget.
    Expr *largest = expr_float(
        r, fmin(dtype_traits(dtype_is_float(dtype) ? dtype : DTYPE_F64).largest, sqrt(DBL_MAX)));
    return MAP(r, FN_SELECT, MAP(r, FN_LESS_EQUAL, MAP(r, FN_ABS, a), largest), b, a);
}

// Whether each element is within SCORE_LIMIT times `tolerance` of its size and `floor` together.
static bool are_within(Side *side, const Held *in_a, const Held *in_b, Demand demand,
                       double tolerance, double floor)
{
    Eval e = frame_eval(&side->replay);
    Record *r = &e.record;
    Expr *b = held_tensor(&e, in_b)->value, *variance = NULL;
    Expr *a = expr_reshape(r, held_tensor(&e, in_a)->value, &b->shape);
    if (a->is_float) {
        Expr *size = zero_unless_finite(r, MAP(r, FN_ABS, a));
        variance = MAP(r, FN_SCALE_NOISE, MAP(r, FN_ADD, size, expr_float(r, floor)),
                       expr_float(r, tolerance * tolerance));
    }
    Score score;
    bool within =
        record_score_within(r, a, variance, as_demanded(r, a, in_a->traits.dtype, b, demand),
                            SCORE_LIMIT, &score) &&
        !score.failed && !score.undecided;
    record_free(r);
    return within;
}

bool pair_is_exact(Pairing *p, Pair pair)
{
    return are_within(&p->b, held_by(&p->a, pair.a), held_by(&p->b, pair.b), DEMAND_EQUAL,
                      EXACT_TOLERANCE, small_element(state_of(&p->a, pair.a)->sketch, 0));
}

double held_error(Side *side, const Held *got, const Held *wanted)
{
    if (!holds_tensor(got) || !holds_tensor(wanted))
        return NAN;
    Eval e = frame_eval(&side->exact);
    Expr *x = held_tensor(&e, got)->value,
         *exact = expr_reshape(&e.record, held_tensor(&e, wanted)->value, &x->shape);
    Score score;
    double error = NAN;
    if (record_score(&e.record, exact, NULL, x, &score))
        error = !score.failed          ? 0
                : !exact->is_float     ? (double)score.failed / (double)shape_count(&x->shape)
                : score.failed_nan     ? INFINITY
                : score.square_sum > 0 ? score_relative_error(&score)
                                       : INFINITY;
    record_free(&e.record);
    return error;
}

Expr *budget_of(Eval *e, const Tensor *x)
{
    return t_is_float(x) ? t_noise(e, x) : x->noise;
}

static void give_verdict(const Pairing *p, Judgement *j)
{
    const Score *s = &j->tally;
    j->score = sqrt(s->worst_squared);
    j->resolution = s->unequal ? s->threshold * sqrt(s->variance_sum / s->square_sum) : 0;
    bool is_near = s->error_square_sum <= p->near * p->near * s->square_sum;
    if (s->failed)
        j->verdict = s->failed == s->failed_plus_infinity + s->failed_minus_infinity
                         ? VERDICT_OVERFLOW
                         : VERDICT_WRONG;
    else if (s->undecided)
        j->reason = "some elements differ, and hang on a tie or lie where the budget has no bound";
    else if (!is_near && !(j->resolution <= RESOLUTION_LIMIT))
        j->reason =
            "the two differ, and the region is too long for its budget to say if by a fault";
    else
        j->verdict = VERDICT_OK;
}

static void portray(Pairing *p, Record *r, const Expr *a, const Expr *b, Judgement *j)
{
    View exact, other;
    if (!verdict_is_finding(j->verdict) || !p->portraits)
        return;
    p->portraits--;
    if (array_fetch(&a->array, &exact, &r->error) && array_fetch(&b->array, &other, &r->error))
        j->portrait = portrait_of(&p->result->arena, &other, &exact, p->b.replay.backend->threads);
}

Judgement left_unchecked(Judgement given, const char *reason)
{
    return (Judgement){given.value,    VERDICT_UNCHECKED, NAN, NAN, given.captured,
                       given.expected, .reason = reason};
}

static Demand demand_of(const Replays *replays)
{
    return replays->a.trial ? replays->a.trial->demand : DEMAND_EQUAL;
}

Judgement held_score(Pairing *p, const Replays *replays, const Held *in_a, const Held *in_b,
                     Judgement given)
{
    Judgement scored = left_unchecked(given, NULL), *j = &scored;
    Eval e = frame_eval(&p->b.replay);
    Record *r = &e.record;
    Tensor *b = held_tensor(&e, in_b), *a = t_reshape(&e, held_tensor(&e, in_a), t_shape(b));
    Expr *of_b = budget_of(&e, b);
    if (of_b && p->a.replay.rules.thorough && !e.rules.thorough)
        of_b = zero_unless_finite(r, of_b);
    Expr *variance = noise_add(&e, budget_of(&e, a), of_b);
    b = t_with(&e, b, as_demanded(r, a->value, a->dtype, b->value, demand_of(replays)), NULL);
    if (variance) {
        // What is equal needs no budget, and none excuses a NaN or an infinity that only one has.
        Expr *decided = MAP(r, t_is_float(a) ? FN_EQUAL : FN_INT_EQUAL, a->value, b->value);
        if (t_is_float(a))
            decided =
                MAP(r, FN_OR, decided,
                    MAP(r, FN_XOR, MAP(r, FN_IS_FINITE, a->value), MAP(r, FN_IS_FINITE, b->value)));
        variance = MAP(r, FN_SELECT, decided, zero_unless_finite(r, variance), variance);
    }
    if (record_score(r, a->value, variance, b->value, &j->tally))
        give_verdict(p, j);
    else
        j->reason = arena_string(&p->result->arena, r->error.text);
    int64_t at = j->tally.worst_failure;
    if (j->tally.failed)
        j->witness =
            (Witness){at, record_element(r, a->value, at), record_element(r, b->value, at),
                      variance && t_is_float(a) ? sqrt(record_element(r, variance, at)) : 0};
    if (p->a.replay.rules.thorough)
        portray(p, r, a->value, b->value, j);
    record_free(r);
    return scored;
}

static Cones regions_of(Pairing *p, Arena *arena, Pair pair)
{
    return (Cones){cone_to(&p->a, arena, pair.a), cone_to(&p->b, arena, pair.b)};
}

// Computes both regions again with their budgets. `j` gives the types.
static Judgement pair_score(Pairing *p, Pair pair, Judgement j, ReplayMode of_a, ReplayMode of_b)
{
    Arena scratch = {0};
    Replays r = replay_both(p, &scratch, regions_of(p, &scratch, pair), of_a, of_b, NULL);
    j = r.b.outcome == OUTCOME_DONE
            ? replays_score(p, &r, 0, j)
            : left_unchecked(j, arena_string(&p->result->arena, r.b.error.text));
    arena_free(&scratch);
    return j;
}

// Fills in the judgement's types. False, with the reason, if the two cannot be one tensor. Only an
// output must keep its shape, and the kind of its integers.
static bool have_one_type(Pairing *p, Pair pair, const Held *a, const Held *b, Judgement *j)
{
    Type was = {a->traits.dtype, a->value.view.shape};
    j->captured = (Type){b->traits.dtype, b->value.view.shape};
    j->expected = was.shape;
    bool is_float = dtype_is_float(was.dtype);
    bool fits = state_of(&p->b, pair.b)->designated == pair.a
                    ? shapes_equal(&was.shape, &j->captured.shape) &&
                          (is_float || was.dtype == j->captured.dtype)
                    : shape_count(&was.shape) == shape_count(&j->captured.shape);
    if (fits && is_float == dtype_is_float(j->captured.dtype)) {
        j->expected = j->captured.shape;
        return true;
    }
    Arena *arena = &p->result->arena;
    j->verdict = VERDICT_WRONG;
    j->reason = arena_format(arena, "it is %s, and was %s", type_text(arena, NULL, &j->captured),
                             type_text(arena, NULL, &was));
    return false;
}

// The budget is at least the result's own rounding, so what is within that needs no more.
bool replays_agree(Pairing *p, const Replays *r, size_t end, Judgement *j)
{
    Pair pair = pair_at(&r->a.cone, &r->b.cone, end);
    const Held *a = r->a.ends[end], *b = r->b.ends[end];
    *j = judgement_without_score(pair.b, VERDICT_UNCHECKED, NULL);
    if (!holds_tensor(a) || !holds_tensor(b))
        return true;
    Format format = format_coarser(format_of(a->traits.dtype), format_of(b->traits.dtype));
    Sketch sketch = sketch_of(&a->value.view);
    return have_one_type(p, pair, a, b, j) &&
           are_within(&p->b, a, b, demand_of(r), format_unit(format) / 2,
                      small_element(&sketch, 0.25));
}

// What is made up in A proves nothing about B, unless B has the same node.
static bool rests_on_invention(Pairing *p, const Value *a)
{
    Ancestry region = side_trace(&p->a, &p->arena, a);
    EACH (value, region.values)
        if (state_of(&p->a, *value)->invented)
            return true;
    return false;
}

Judgement pair_judge(Pairing *p, Pair pair)
{
    const ValueState *of_a = state_of(&p->a, pair.a), *of_b = state_of(&p->b, pair.b);
    const Held *a = held_by(&p->a, pair.a), *b = held_by(&p->b, pair.b);
    Judgement j = {pair.b, VERDICT_UNCHECKED, NAN, NAN, pair.b->type, pair.a->type.shape};
    j.reason = of_a->blocked ? of_a->blocked : of_b->blocked;
    if (j.reason) {
        j.verdict = of_b->invalid && !of_a->blocked ? VERDICT_WRONG : VERDICT_UNCHECKED;
        return j;
    }
    if (!holds_tensor(a) || !holds_tensor(b)) {
        j.reason = "only tensors of numbers can be compared";
        return j;
    }
    if (!have_one_type(p, pair, a, b, &j)) {
        j.verdict = rests_on_invention(p, pair.a) ? VERDICT_UNCHECKED : VERDICT_WRONG;
        return j;
    }
    if (pair_is_exact(p, pair)) {
        j.verdict = VERDICT_OK;
        j.score = j.resolution = 0;
        j.tally.threshold = score_threshold(shape_count(&j.expected));
        return j;
    }
    Judgement quick = pair_score(p, pair, j, REPLAY_BUDGET, REPLAY_BUDGET);
    if (!verdict_is_finding(quick.verdict))
        return quick;
    Judgement full = pair_score(p, pair, j, REPLAY_THOROUGH, REPLAY_THOROUGH);
    if (full.verdict != VERDICT_UNCHECKED)
        return full;
    // It is no excuse that B leaves open what A settles, as a scatter that drops its sum does.
    Judgement strict = pair_score(p, pair, j, REPLAY_THOROUGH, REPLAY_BUDGET);
    return verdict_is_finding(strict.verdict) ? strict : full;
}

static bool branches(const Cone *region)
{
    EACH (node, region->nodes)
        if (word_index("onnx.If higher_order.cond", (*node)->op) >= 0)
            return true;
    return false;
}

void pair_confirm(Pairing *p, Pair pair, Judgement *j)
{
    Arena scratch = {0};
    Cones cones = j->verdict == VERDICT_OK ? regions_of(p, &scratch, pair) : (Cones){0};
    // A branch that A itself cannot take with these shapes is left unchecked, which is no finding.
    Judgement other = branches(&cones.a) && branches(&cones.b)
                          ? pair_score(p, pair, *j, REPLAY_OTHER_BRANCH, REPLAY_OTHER_BRANCH)
                          : *j;
    if (j->verdict == VERDICT_OK && verdict_is_finding(other.verdict)) {
        *j = other;
        j->reason = "the branch that these inputs do not take gives other numbers";
    }
    if (j->verdict == VERDICT_OK && dtype_is_float(j->captured.dtype))
        pair_try_rounding(p, pair, cones, j);
    if (j->verdict == VERDICT_WRONG && holds_tensor(held_by(&p->b, pair.b))) {
        j->cause = sharding_cause(p, pair);
        if (!j->cause.kind && !j->reason)
            j->cause = pair_cause(p, pair);
    }
    arena_free(&scratch);
}
