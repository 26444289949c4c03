// What follows from a NaN or an infinity that a span starts from.
//
// Correct kernels differ in how far they carry one: a mask may be added or may select, a masked
// block may be skipped, and a formula may meet inf - inf where another does not. So whatever such
// an element touches may be non-finite. Where the capture has a number there, the span is computed
// with numbers in place of the non-finite ones. If the result is the same whatever stands for the
// NaN, the capture is held against that. If it is not, the kernel has hidden a NaN.
#include "ir/schema/schema.h"
#include "judge/score/budget.h"
#include "runtime/tensor/noise.h"

// Large enough to win any maximum and to saturate any curve; small enough that its product with a
// coefficient which is zero but for a double's rounding stays far below the noise.
#define FOR_INFINITY 0x1p24
// They differ in sign and in size, so that neither an odd nor an even function takes them as one.
static const double FOR_NAN[] = {0x1p24, -0x1p12};

// A mask's minus infinity is meant, and must make no NaN.
static Expr *is_to_be_followed(Record *r, const Standing *standing, Expr *x)
{
    Expr *is_ordinary = MAP(r, FN_IS_FINITE, x);
    if (standing->only_masks)
        is_ordinary = MAP(r, FN_OR, is_ordinary, MAP(r, FN_EQUAL, x, expr_float(r, -INFINITY)));
    return MAP(r, FN_XOR, is_ordinary, expr_int(r, 1));
}

static Expr *is_nan(Record *r, Expr *x)
{
    return MAP(r, FN_XOR, MAP(r, FN_EQUAL, x, x), expr_int(r, 1));
}

void substitute_non_finite(const Span *span, const Value *value)
{
    const Substitution *substitution = &span->substitution;
    Frame *frame = &span->replayer->frame;
    if (!values_include(&substitution->sources, value))
        return;
    Eval e = frame_eval(frame);
    Record *r = &e.record;
    Held source = frame_held(frame, &e, value);
    source.has_faulty_non_finite = false;
    Tensor *x = held_tensor(&e, &source);
    Expr *followed = is_to_be_followed(r, standing_of(span->replayer, value), x->value);
    if (substitution->for_nan == 0) {
        x = t_with(&e, x, x->value,
                   MAP(r, FN_SELECT, followed, expr_float(r, NAN), expr_float(r, 0)));
    } else {
        Expr *large = MAP(r, FN_MAX, MAP(r, FN_MIN, x->value, expr_float(r, FOR_INFINITY)),
                          expr_float(r, -FOR_INFINITY));
        Expr *number =
            MAP(r, FN_SELECT, is_nan(r, x->value), expr_float(r, substitution->for_nan), large);
        x = t_with(&e, x, MAP(r, FN_SELECT, followed, number, x->value), NULL);
    }
    Held changed = held_computed(&e, x);
    changed.kind = source.kind;
    if (!eval_failed(&e))
        frame_share(frame, value, &changed);
    record_free(r);
}

static bool any(Record *r, Expr *truths)
{
    Expr *count = expr_reduce(r, FN_INT_ADD, truths, ~0U);
    return record_compute(r, &count, 1) && record_element(r, count, 0) > 0;
}

static Values non_finite_sources(Span *span, bool *has_nan)
{
    Values seen = {0}, non_finite = {0};
    EACH (node, span->nodes)
        EACH_OPERAND (source, *node) {
            const Standing *standing = standing_of(span->replayer, source);
            const Data *data = standing->captured ? standing->captured : source->data;
            if (!data || !data_is_readable(data) || !dtype_is_float(data->view.dtype) ||
                values_include(&seen, source))
                continue;
            PUSH(&span->arena, seen, source);
            Eval e = frame_eval(&span->replayer->frame);
            Expr *x = t_data(&e, &data->view)->value;
            if (any(&e.record, is_to_be_followed(&e.record, standing, x))) {
                PUSH(&span->arena, non_finite, source);
                *has_nan |= any(&e.record, is_nan(&e.record, x));
            }
            record_free(&e.record);
        }
    return non_finite;
}

static Expr *is_not_finite(Record *r, Expr *x)
{
    return MAP(r, FN_XOR, MAP(r, FN_IS_FINITE, x), expr_int(r, 1));
}

// Whether no NaN that the span itself makes can spread to a large value's worst elements. They
// then fail whatever it excuses elsewhere, and the whole need not be computed to see that.
static bool worst_stay_finite(Span *span, const Judgement *finding, Rules rules)
{
    if (finding->verdict != VERDICT_WRONG || !failed_non_finite(&finding->tally) ||
        finding->tally.undecided || !span_narrow(span, finding, SAMPLE_TO_REFUTE))
        return false;
    Eval e = frame_eval(&span->replayer->frame);
    Held **part = held_slots(&e, 1);
    span_compute(span, rules, part);
    Tensor *x = *part ? held_tensor(&e, *part) : NULL;
    Expr *noise = x && t_is_float(x) ? t_noise(&e, x) : NULL;
    bool stay =
        noise &&
        !any(&e.record, is_not_finite(&e.record, MAP(&e.record, FN_ADD, x->value, noise))) &&
        !eval_failed(&e);
    record_free(&e.record);
    return span_widen(span, stay);
}

bool follow_non_finite(Span *span, const Judgement *finding)
{
    const Score *score = &finding->tally;
    bool ranks = false;
    EACH (node, span->nodes)
        ranks |= node_has_trait(*node, TRAIT_RANKS);
    if (!score->undecided && !failed_non_finite(score) && !(ranks && score->failed))
        return false;
    bool has_nan = false;
    Values non_finite = non_finite_sources(span, &has_nan);
    Rules rules = span->rules;
    rules.thorough = rules.spreads_non_finite = true;
    if (!non_finite.count && (!score->captured_nan || worst_stay_finite(span, finding, rules)))
        return false;

    Leeway *leeway = &span->leeway;
    span->substitution = (Substitution){non_finite};
    span_compute(span, rules, &leeway->spread);
    rules.spreads_non_finite = false;
    for (size_t i = 0; i < COUNT_OF(FOR_NAN); i++) {
        span->substitution.for_nan = FOR_NAN[i];
        span_compute(span, rules, &leeway->substituted[i]);
    }
    span->substitution = (Substitution){0};
    leeway->ranks_nan = ranks && has_nan;
    leeway->is_from_finding = span->standing->non_finite_from != NULL;
    return true;
}

// One of the leeway's values, in the trial's record.
typedef struct Reading {
    Expr *value, *variance;
} Reading;

static Reading read(Trial *trial, const Held *held)
{
    Eval *e = &trial->eval;
    Tensor *x = held_tensor(e, held);
    Expr *noise = t_is_float(x) ? t_noise(e, x) : x->noise;
    return (Reading){x->value, noise ? noise : expr_float(&e->record, 0)};
}

// Those of the touched elements that have no budget get one from the substitutes.
static void decide_by_substitutes(Trial *trial, Expr *is_touched, Reading first, Reading second)
{
    Eval *e = &trial->eval;
    Record *r = &e->record;
    Expr *exact = trial->exact, *is_number = MAP(r, FN_IS_FINITE, exact);
    Expr *gap = MAP(r, FN_SUB, first.value, second.value);
    Expr *ignores_nan = MAP(r, FN_LESS_EQUAL, MAP(r, FN_MUL, gap, gap), first.variance);
    Expr *decides = MAP(r, FN_AND, is_not_finite(r, trial->variance),
                        MAP(r, FN_AND, is_touched, MAP(r, FN_IS_FINITE, first.value)));
    // A number that hangs on a NaN, as a cast to a dtype that has none does, is left undefined.
    decides = MAP(r, FN_AND, decides, MAP(r, FN_OR, ignores_nan, is_not_finite(r, exact)));
    // A large number gives only nearly what an infinity does.
    Expr *miss = MAP(r, FN_SELECT, is_number, MAP(r, FN_SUB, first.value, exact), expr_float(r, 0));
    Expr *takes_substitute =
        MAP(r, FN_AND, decides, MAP(r, FN_AND, is_not_finite(r, exact), ignores_nan));
    exact = MAP(r, FN_SELECT, takes_substitute, first.value, exact);
    Expr *variance = MAP(r, FN_ADD, first.variance, MAP(r, FN_MUL, miss, miss));
    // A budget that only the substitute's size makes so wide says nothing of the resolution.
    Expr *size = MAP(r, FN_ADD, MAP(r, FN_ABS, exact), MAP(r, FN_ABS, trial->captured));
    Expr *is_swamped = MAP(r, FN_AND, decides, MAP(r, FN_LESS, size, noise_reach(e, variance)));
    trial->exact = MAP(r, FN_SELECT, is_swamped, trial->captured, exact);
    variance = MAP(r, FN_SELECT, is_swamped, expr_float(r, 0), variance);
    trial->variance = MAP(r, FN_SELECT, decides, variance, trial->variance);
}

void allow_non_finite(Trial *trial, const Leeway *leeway)
{
    Record *r = &trial->eval.record;
    if (!leeway->spread || !leeway->substituted[0] || !leeway->substituted[1] ||
        trial->exact->is_float != trial->captured->is_float)
        return;
    Reading spread = read(trial, leeway->spread), first = read(trial, leeway->substituted[0]);
    // An element that hangs on a tie has no budget with the substitutes either.
    Expr *is_touched =
        MAP(r, FN_AND, is_not_finite(r, spread.variance), MAP(r, FN_IS_FINITE, first.variance));
    Expr *exact = trial->exact, *captured = trial->captured;
    Expr *is_allowed = leeway->ranks_nan ? is_touched : expr_int(r, 0);
    // What only moves elements has no budget, and must move them all as they are.
    if (exact->is_float && trial->variance) {
        Expr *may_be_lost = MAP(r, FN_OR, is_touched, is_nan(r, spread.value));
        // An infinity has no sign to keep if its coefficient is zero but for rounding.
        Expr *has_no_sign =
            MAP(r, FN_LESS, MAP(r, FN_ABS, first.value), noise_reach(&trial->eval, first.variance));
        Expr *is_opposite = MAP(r, FN_SELECT, has_no_sign, expr_int(r, 0),
                                MAP(r, FN_EQUAL, captured, MAP(r, FN_NEG, exact)));
        Expr *is_lost = MAP(r, FN_SELECT, is_opposite, expr_int(r, 0), is_not_finite(r, captured));
        is_allowed = MAP(r, FN_OR, is_allowed, MAP(r, FN_AND, may_be_lost, is_lost));
        // What a finding's NaN touches is inherited, whatever the kernel made of it.
        if (leeway->is_from_finding) {
            trial->variance = MAP(r, FN_SELECT, is_allowed, expr_float(r, NAN), trial->variance);
        } else {
            decide_by_substitutes(trial, is_touched, first, read(trial, leeway->substituted[1]));
        }
    }
    trial->exact = MAP(r, FN_SELECT, is_allowed, captured, trial->exact);
    if (trial->variance && !leeway->is_from_finding)
        trial->variance = MAP(r, FN_SELECT, is_allowed, expr_float(r, 0), trial->variance);
}
