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
static bool looks_like_rounding(Span *span, Trial *trial, Rules rules)
{
    bool rounds_factors = span_has_product(span) && !rules.narrow_accumulator;
    Errors errors = errors_of(trial, rules.operands.bits > span->rules.operands.bits);
    return errors.count >= FEWEST_ELEMENTS && errors.use >= LEAST_USE_OF_BUDGET &&
           errors_are_unbiased(&errors, 1) &&
           errors_differ_from_neighbours(&errors, rounds_factors ? MOST_CORRELATION_IN_A_PRODUCT
                                                                 : MOST_CORRELATION) &&
           errors_are_wherever_room_is(&errors) && !error_is_a_dropped_tail(trial);
}

// The error in units of that budget, whether it fits or not. Rounding is alike throughout a tensor,
// so a sample measures it.
static double typical_score(Span *span, const Judgement *j, Rules rules)
{
    span_narrow(span, j, SAMPLE_TO_MEASURE);
    TrialResult tried = span_try(span, rules);
    span_widen(span, true);
    return tried.is_scored ? score_typical(&tried.score) : NAN;
}

// Given `factors_show_it`, that says whether the products' factors were rounded as the rules have
// it.
static bool fits(Span *span, const Judgement *j, Rules rules, bool *factors_show_it)
{
    if (sample_fails(span, j, rules) ||
        (span_narrow(span, j, SAMPLE_TO_MEASURE) && !span_widen(span, fits(span, j, rules, NULL))))
        return false;
    Trial trial;
    trial_replay(&trial, span, rules);
    // What is stored in a narrow dtype has surely been rounded to it, however few elements show it.
    bool stored_so = format_of(span->standing->captured->view.dtype).bits == rules.storage.bits;
    bool fit =
        trial.variance && trial_clears(&trial) && !trial.score.undecided &&
        trial_resolution(&trial) <= RESOLUTION_LIMIT * (trial.is_sample ? SAMPLE_LEEWAY : 1) &&
        (stored_so || trial.is_sample || looks_like_rounding(span, &trial, rules));
    if (fit && factors_show_it)
        *factors_show_it = error_follows_rounded_factors(
            &trial, format_coarser(rules.storage, rules.operands).bits);
    trial_end(&trial);
    return fit;
}

static bool fits_accumulator(Span *span, const Judgement *j, int block)
{
    Rules rules = span->rules;
    rules.narrow_accumulator = block;
    return fits(span, j, rules, NULL);
}

// A tensor core rounds its total once in 16 terms. A loop over tiles does so more rarely, and a sum
// that is also split errs as little.
static bool fits_narrow_blocks(Span *span, const Judgement *j, Format stored, bool is_bf16)
{
    if (!span_has_product(span))
        return false;
    // Where f16 is declared, bf16 is the likelier cause if the results or the error's size say so.
    Rules in_bf16 = rules_at_precision(span->rules, PRECISION_BF16);
    if (stored.range != DTYPE_BF16 &&
        (is_bf16 || typical_score(span, j, in_bf16) > 2 * LEAST_USE_OF_BUDGET))
        return false;
    return fits_accumulator(span, j, 16) || fits_accumulator(span, j, 128);
}

// It has no bits where fewer bits cannot be the cause.
static Format stored_format(const Span *span, const Judgement *j)
{
    return !dtype_is_float(span->standing->captured->view.dtype) || failed_non_finite(&j->tally)
               ? (Format){0}
               : rules_storage_of(&span->rules, j->value, span->standing->traits.dtype);
}

// Measures the error against the budget of one precision, and scales from there. Some number of
// bits fits any small error that has no shape, so this is only a pattern.
Cause cause_from_effective_bits(Span *span, const Judgement *j)
{
    Format stored = stored_format(span, j);
    if (!stored.bits)
        return (Cause){0};
    Rules rules = span->rules;
    rules.storage = (Format){stored.bits * 2 / 3, stored.range};
    double rms = typical_score(span, j, rules);
    double bits = rint(rules.storage.bits - log2(rms / TYPICAL_USE_OF_BUDGET));
    if (!(bits >= FEWEST_BITS && bits < stored.bits))
        return (Cause){0};
    rules.storage.bits = (int)bits;
    if (!fits(span, j, rules, NULL))
        return (Cause){0};
    return (Cause){
        CAUSE_PRECISION,
        arena_format(span->replayer->arena,
                     "The error is that of rounding to about %d bits, where %d are declared.",
                     rules.storage.bits, stored.bits),
        .is_pattern = true};
}

Cause cause_from_precision(Span *span, const Judgement *j)
{
    const View *captured = &span->standing->captured->view;
    Format stored = stored_format(span, j);
    if (!stored.bits)
        return (Cause){0};

    bool is_bf16 = all_representable(captured, DTYPE_BF16);
    if (stored.bits < format_of(DTYPE_F32).bits &&
        (fits_accumulator(span, j, 1) || fits_narrow_blocks(span, j, stored, is_bf16)))
        return (Cause){
            CAUSE_PRECISION,
            arena_format(
                span->replayer->arena,
                "The error is that of sums accumulated in %s. Accumulate in f32, as is usual.",
                dtype_name(stored.range))};
    // TF32 has the bits of f16, but its results are not rounded to them.
    const bool possible[PRECISION_COUNT] = {
        [PRECISION_F32] = !is_bf16,
        [PRECISION_TF32] =
            span_has_product(span) && !is_bf16 && !all_representable(captured, DTYPE_F16),
        [PRECISION_F16] = !is_bf16,
        [PRECISION_BF16] = true,
    };
    for (Precision precision = 0; precision < PRECISION_COUNT; precision++) {
        Rules rules = rules_at_precision(span->rules, precision);
        int bits = precision == PRECISION_TF32 ? TF32_BITS : rules.storage.bits;
        if (!possible[precision] || bits >= stored.bits)
            continue;
        // Weights that differ a little look just like weights that are rounded. So a product's
        // precision is a cause only if its results have no more bits, or its factors show it.
        bool is_shown =
            !span_has_product(span) ||
            (precision != PRECISION_TF32 && all_representable(captured, rules.storage.range));
        if (fits(span, j, rules, is_shown ? NULL : &is_shown))
            return (Cause){
                CAUSE_PRECISION,
                arena_format(span->replayer->arena,
                             "The error is %sthat of %s %s: %d bits, where %d are declared.",
                             is_shown ? "" : "like ", precision_name(precision),
                             precision == PRECISION_TF32 ? "operands" : "arithmetic", bits,
                             stored.bits),
                precision, .is_pattern = !is_shown};
    }
    return (Cause){0};
}
