// Holding a value of B against one of A. Neither is rounded, so they differ only by a fault, or by
// the rounding of constants. The budget is what rounding could do in the two regions together.
#include "runtime/equiv/pairer.h"
#include "runtime/tensor/noise.h"

#define EXACT_TOLERANCE 1e-11 // relative; far above double's rounding, and far below f32's

// Of a typical small element. A mask's huge ones must not excuse the others.
static double smallest_magnitude(const Sketch *sketch)
{
    double smallest = INFINITY;
    for (int i = 0; i < SKETCH_SIZE; i++)
        smallest = sketch->samples[i] != 0 ? fmin(smallest, fabs(sketch->samples[i])) : smallest;
    return smallest < 1 ? smallest : isfinite(smallest);
}

bool pair_is_exact(Pairer *p, Pair pair)
{
    Eval e = frame_eval(&p->b.exact);
    Record *r = &e.record;
    Expr *a = frame_tensor(&p->a.exact, &e, pair.a)->value,
         *b = frame_tensor(&p->b.exact, &e, pair.b)->value, *variance = NULL;
    a = expr_reshape(r, a, &b->shape);
    if (a->is_float) {
        double floor = smallest_magnitude(entry_of(&p->a, pair.a)->sketch);
        Expr *size =
            MAP(r, FN_SELECT, MAP(r, FN_IS_FINITE, a), MAP(r, FN_ABS, a), expr_float(r, 0));
        variance = MAP(r, FN_SCALE_NOISE, MAP(r, FN_ADD, size, expr_float(r, floor)),
                       expr_float(r, EXACT_TOLERANCE * EXACT_TOLERANCE));
    }
    Score score;
    bool exact = record_score(r, a, variance, b, &score) && !score.failed && !score.undecided;
    record_free(r);
    return exact;
}

static Expr *noise_of(Eval *e, const Tensor *x)
{
    return t_is_float(x) ? t_noise(e, x) : x->noise;
}

static void give_verdict(const Pairer *p, Judgement *j)
{
    const Score *s = &j->tally;
    j->score = sqrt(s->worst_squared);
    j->resolution = s->unequal ? SCORE_LIMIT * sqrt(s->variance_sum / s->square_sum) : 0;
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

static void portray(Pairer *p, Record *r, const Expr *a, const Expr *b, Judgement *j)
{
    View exact, other;
    if (!verdict_is_finding(j->verdict) || !p->portraits)
        return;
    p->portraits--;
    if (array_fetch(&a->array, &exact, &r->error) && array_fetch(&b->array, &other, &r->error))
        j->portrait = portrait_of(&p->result->arena, &other, &exact, p->b.replay.backend->threads);
}

static void score_regions(Pairer *p, Pair pair, Judgement *j, Error *error)
{
    Eval e = frame_eval(&p->b.replay);
    Record *r = &e.record;
    Tensor *b = frame_tensor(&p->b.replay, &e, pair.b),
           *a = t_reshape(&e, frame_tensor(&p->a.replay, &e, pair.a), t_shape(b));
    Expr *variance = noise_add(&e, noise_of(&e, a), noise_of(&e, b));
    if (variance) {
        // What is equal needs no budget, and none excuses a NaN or an infinity that only one has.
        Expr *decided = MAP(r, t_is_float(a) ? FN_EQUAL : FN_INT_EQUAL, a->value, b->value);
        if (t_is_float(a))
            decided =
                MAP(r, FN_OR, decided,
                    MAP(r, FN_XOR, MAP(r, FN_IS_FINITE, a->value), MAP(r, FN_IS_FINITE, b->value)));
        variance =
            MAP(r, FN_SELECT, decided,
                MAP(r, FN_SELECT, MAP(r, FN_IS_FINITE, variance), variance, expr_float(r, 0)),
                variance);
    }
    if (record_score(r, a->value, variance, b->value, &j->tally))
        give_verdict(p, j);
    else
        error_set(error, "%s", r->error.text);
    int64_t at = j->tally.worst_failure;
    if (j->tally.failed)
        j->witness =
            (Witness){at, record_element(r, a->value, at), record_element(r, b->value, at),
                      variance && t_is_float(a) ? sqrt(record_element(r, variance, at)) : 0};
    if (e.rules.thorough)
        portray(p, r, a->value, b->value, j);
    record_free(r);
}

Judgement pair_score(Pairer *p, Pair pair, Judgement j, Replay how)
{
    j = (Judgement){j.value, VERDICT_UNCHECKED, NAN, NAN, j.captured, j.expected};
    Arena scratch = {0};
    Error error = {0};
    Ancestry in_a = side_trace(&p->a, &scratch, pair.a), in_b = side_trace(&p->b, &scratch, pair.b);
    if (replay_begin(&p->a, &in_a, how, &error) && replay_begin(&p->b, &in_b, how, &error))
        score_regions(p, pair, &j, &error);
    if (error.failed)
        j.reason = arena_string(&p->result->arena, error.text);
    replay_end(&p->a, &in_a);
    replay_end(&p->b, &in_b);
    arena_free(&scratch);
    return j;
}

// What is made up in A proves nothing about B, unless B has the same node.
static bool rests_on_invention(Pairer *p, const Value *a)
{
    Arena scratch = {0};
    Ancestry region = side_trace(&p->a, &scratch, a);
    bool found = false;
    EACH (value, region.values)
        found |= entry_of(&p->a, *value)->invented;
    arena_free(&scratch);
    return found;
}

Judgement pair_judge(Pairer *p, Pair pair)
{
    const Entry *of_a = entry_of(&p->a, pair.a), *of_b = entry_of(&p->b, pair.b);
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
    j.captured = (Type){b->traits.dtype, b->value.view.shape};
    j.expected = a->value.view.shape;
    bool may_reshape = of_b->designated != pair.a;
    if (of_a->sketch->is_float != dtype_is_float(j.captured.dtype) ||
        !(may_reshape ? of_a->sketch->count == shape_count(&j.captured.shape)
                      : shapes_equal(&j.expected, &j.captured.shape))) {
        Arena *arena = &p->result->arena;
        j.verdict = rests_on_invention(p, pair.a) ? VERDICT_UNCHECKED : VERDICT_WRONG;
        j.reason = arena_format(arena, "it is %s, and was %s", type_text(arena, NULL, &j.captured),
                                type_text(arena, NULL, &(Type){a->traits.dtype, j.expected}));
        return j;
    }
    j.expected = j.captured.shape;
    if (pair_is_exact(p, pair)) {
        j.verdict = VERDICT_OK;
        j.score = j.resolution = 0;
        return j;
    }
    Judgement quick = pair_score(p, pair, j, REPLAY_BUDGET);
    return verdict_is_finding(quick.verdict) ? pair_score(p, pair, j, REPLAY_THOROUGH) : quick;
}
