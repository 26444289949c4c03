// The verdict `imprecise`: the span is computed again with fewer bits, until the capture fits.
// The error must also look like rounding, as a wrong explanation costs the user more than none.
#include "judge/explain/explain.h"
#include "judge/score/likeness.h"
#include "runtime/interpreter/node_rules.h"

// As root-mean-square scores. Plain rounding gives about 0.7.
#define LEAST_USE_OF_BUDGET 0.2
#define TYPICAL_USE_OF_BUDGET 0.6
#define MOST_CORRELATION 0.2
// One operand's rounding is shared along a row of a product, and is up to half of its error.
#define MOST_CORRELATION_IN_A_PRODUCT 0.6
#define SAMPLE_LEEWAY 2.0 // a few rows may have a coarser resolution than all of them

enum { FEWEST_BITS = 4, FEWEST_ELEMENTS = 16 };

// Rounding errors have no mean, do not follow the value's sign, and are unlike their neighbours'.
// A missing bias, a wrong scale or another formula leaves errors that do or are.
static bool looks_like_rounding(Checker *c, Span *span, Trial *trial, Rules rules)
{
    Expectation expected = {.may_shrink = rules.operands.bits > c->rules.operands.bits};
    bool rounds_factors = span_has_product(span) && !rules.narrow_accumulator;
    Errors errors = errors_of(trial, expected);
    return errors.count >= FEWEST_ELEMENTS && errors.use >= LEAST_USE_OF_BUDGET &&
           errors_are_unbiased(&errors) &&
           errors_differ_from_neighbours(&errors, rounds_factors ? MOST_CORRELATION_IN_A_PRODUCT
                                                                 : MOST_CORRELATION) &&
           errors_are_where_room_is(c, span, &errors) && !error_is_a_dropped_tail(c, span, trial);
}

// The error in units of that budget, whether it fits or not. Rounding is alike throughout a tensor,
// so a sample measures it.
static double typical_score(Checker *c, Span *span, const Judgement *j, Rules rules)
{
    Trial trial;
    span_narrow(span, j, SAMPLE_TO_MEASURE);
    trial_replay(&trial, c, span, rules);
    double rms = trial_score(&trial) ? score_typical(&trial.score) : NAN;
    trial_end(&trial, c, span);
    span_widen(span, true);
    return rms;
}

static bool fits(Checker *c, Span *span, const Judgement *j, Rules rules)
{
    if (sample_fails(c, span, j, rules) ||
        (span_narrow(span, j, SAMPLE_TO_MEASURE) && !span_widen(span, fits(c, span, j, rules))))
        return false;
    Trial trial;
    trial_replay(&trial, c, span, rules);
    // What is stored in a narrow dtype has surely been rounded to it, however few elements show it.
    bool stored_so =
        format_of(standing_of(c, j->value)->captured->view.dtype).bits == rules.storage.bits;
    bool fit =
        trial.variance && trial_clears(&trial) && !trial.score.undecided &&
        trial_resolution(&trial) <= RESOLUTION_LIMIT * (trial.is_sample ? SAMPLE_LEEWAY : 1) &&
        (stored_so || trial.is_sample || looks_like_rounding(c, span, &trial, rules));
    trial_end(&trial, c, span);
    return fit;
}

static bool explain(Checker *c, Judgement *j, Precision precision, const char *text)
{
    j->verdict = VERDICT_IMPRECISE;
    j->cause = (Cause){CAUSE_PRECISION, arena_string(&c->report->arena, text), precision};
    return true;
}

static bool try_precision(Checker *c, Span *span, Judgement *j, Precision precision,
                          int declared_bits)
{
    Rules rules = rules_at_precision(c->rules, precision);
    int bits = precision == PRECISION_TF32 ? TF32_BITS : rules.storage.bits;
    return bits < declared_bits && fits(c, span, j, rules) &&
           explain(c, j, precision,
                   arena_format(&span->arena,
                                "The error is that of %s %s: %d bits, where %d are declared.",
                                precision_name(precision),
                                precision == PRECISION_TF32 ? "operands" : "arithmetic", bits,
                                declared_bits));
}

static bool try_narrow_accumulator(Checker *c, Span *span, Judgement *j, Format stored, int block)
{
    Rules rules = c->rules;
    rules.narrow_accumulator = block;
    return stored.bits < format_of(DTYPE_F32).bits && fits(c, span, j, rules) &&
           explain(
               c, j, PRECISION_DECLARED,
               arena_format(
                   &span->arena,
                   "The error is that of sums accumulated in %s. Accumulate in f32, as is usual.",
                   dtype_name(stored.range)));
}

// A tensor core rounds its total once in 16 terms. A loop over tiles does so more rarely, and a sum
// that is also split errs as little.
static bool try_narrow_blocks(Checker *c, Span *span, Judgement *j, Format stored, bool is_bf16)
{
    if (stored.bits >= format_of(DTYPE_F32).bits || !span_has_product(span))
        return false;
    // Where f16 is declared, bf16 is the likelier cause if the results or the error's size say so.
    Rules in_bf16 = rules_at_precision(c->rules, PRECISION_BF16);
    if (stored.range != DTYPE_BF16 &&
        (is_bf16 || typical_score(c, span, j, in_bf16) > 2 * LEAST_USE_OF_BUDGET))
        return false;
    return try_narrow_accumulator(c, span, j, stored, 16) ||
           try_narrow_accumulator(c, span, j, stored, 128);
}

// It has no bits where fewer bits cannot be the cause.
static Format stored_format(const Checker *c, const Judgement *j)
{
    const Standing *standing = standing_of(c, j->value);
    return !dtype_is_float(standing->captured->view.dtype) || j->tally.failed_nan ||
                   j->tally.failed_plus_infinity || j->tally.failed_minus_infinity
               ? (Format){0}
               : rules_storage_of(&c->rules, j->value, standing->traits.dtype);
}

// Measures the error against the budget of one precision, and scales from there.
bool explain_by_effective_bits(Checker *c, Span *span, Judgement *j)
{
    Format stored = stored_format(c, j);
    if (!stored.bits)
        return false;
    Rules rules = c->rules;
    rules.storage = (Format){stored.bits * 2 / 3, stored.range};
    double rms = typical_score(c, span, j, rules);
    double bits = rint(rules.storage.bits - log2(rms / TYPICAL_USE_OF_BUDGET));
    if (!(bits >= FEWEST_BITS && bits < stored.bits))
        return false;
    rules.storage.bits = (int)bits;
    return fits(c, span, j, rules) &&
           explain(c, j, PRECISION_DECLARED,
                   arena_format(
                       &span->arena,
                       "The error is that of rounding to about %d bits, where %d are declared.",
                       rules.storage.bits, stored.bits));
}

bool explain_by_precision(Checker *c, Span *span, Judgement *j)
{
    const View *captured = &standing_of(c, j->value)->captured->view;
    Format stored = stored_format(c, j);
    if (!stored.bits)
        return false;

    if (try_narrow_accumulator(c, span, j, stored, 1))
        return true;
    // TF32 has the bits of f16, but its results are not rounded to them.
    bool is_bf16 = all_representable(captured, DTYPE_BF16);
    if (try_narrow_blocks(c, span, j, stored, is_bf16))
        return true;
    const bool possible[PRECISION_COUNT] = {
        [PRECISION_F32] = !is_bf16,
        [PRECISION_TF32] =
            span_has_product(span) && !is_bf16 && !all_representable(captured, DTYPE_F16),
        [PRECISION_F16] = !is_bf16,
        [PRECISION_BF16] = true,
    };
    for (Precision precision = 0; precision < PRECISION_COUNT; precision++)
        if (possible[precision] && try_precision(c, span, j, precision, stored.bits))
            return true;
    return false;
}
