// The further terms of a budget, and when each is taken.
//
// Correct kernels differ, and a budget wide enough for them all would hide faults. So a value is
// held against the tight budget first, and only one that fails is tried with the terms that matter
// to its span. Where a term reproduces the error, it is enough that the capture then fits. Where it
// only bounds the error, the capture must name an engine that has it, or the error must look like
// that term's.
//
// docs/reference/json.md says what each term stands for. These are the kernels that have them, and
// the noise that they add:
// - stored_deviation and stored_variance are PyTorch's group norm on CUDA, and stored_scaling is
//   its rounding to decimals there. We round ours likewise.
// - fused_product is OpenVINO's, and adds one rounding of the product.
// - own_constants allows a folded weight one rounding to its dtype and four at the working
//   precision. own_weights allows that to each weight of the span, if the capture has a value just
//   before it that the graph lacks.
// - own_frequencies is llama.cpp's, whose rotary frequencies are repeated products.
// - regrouped_sum is that of a parallel block's residual, and adds two roundings of each addend.
// - split_sum adds one rounding of √Σt², of each of two to eight parts of 16 terms or more, and of
//   each running total of them and the bias.
// - any_order, as a vector's lanes or a channels-last convolution need, adds u²·K·(Σ|t|)²/36.
// - rounded_chirp, sliding_total and one_pass_variance are ONNX Runtime's. The second adds two
//   roundings for each earlier channel, and the third the noise of the cancellation, up to a σ of
//   variance/256.
// - narrow_partials is PyTorch's, in a product of factors, a fold, a transposed convolution, a
//   grid's coordinates and a loss summed over labels. It adds one rounding of each partial result.
#include "judge/score/budget.h"
#include "judge/score/likeness.h"
#include "runtime/tensor/noise.h"

// As root-mean-square scores. A term is an upper bound, of which real kernels use little.
#define LEAST_USE_OF_TERM 0.05
#define MOST_USE_OF_TERM 1.0
// A split sum's is all roundings, which use at most 0.73 of their bound on values that vary.
#define MOST_USE_OF_ROUNDINGS 0.85

enum { FEWEST_TO_SHOW_A_CAST = 16 };

// A result that has no more bits than a 16-bit dtype was rounded to that, whatever else it fits.
static bool is_noise(const Errors *errors, Dim sharing)
{
    const Trial *trial = errors->trial;
    const View *captured = &trial->span->standing->captured->view;
    bool was_narrowed =
        trial->stored.bits > format_of(DTYPE_F16).bits &&
        trial->score.summed >= FEWEST_TO_SHOW_A_CAST &&
        (all_representable(captured, DTYPE_F16) || all_representable(captured, DTYPE_BF16));
    return !was_narrowed && errors_are_unbiased(errors, sharing);
}

static bool looks_like_noise(const Errors *errors)
{
    return errors->use >= LEAST_USE_OF_TERM && is_noise(errors, 1);
}

// The term is for a rounding at every step, and a tensor core may use very little of that.
static bool has_no_bias(const Errors *errors)
{
    return is_noise(errors, 1) && !error_is_a_dropped_tail(errors->trial);
}

// No order of a sum has more variance than the worst. Errors that are larger throughout, as those
// of fewer bits are, come from something else. A bias says nothing here, as flat data errs alike.
static bool is_within_variance(const Errors *errors)
{
    return errors_use_at_most(errors, MOST_USE_OF_TERM);
}

static bool looks_like_sums(const Errors *errors)
{
    return score_typical(&errors->trial->score) >= LEAST_USE_OF_TERM &&
           is_within_variance(errors) && is_noise(errors, 1) && errors_are_where_room_is(errors) &&
           !error_is_a_dropped_tail(errors->trial);
}

static bool looks_like_rounded_sums(const Errors *errors)
{
    return errors_use_at_most(errors, MOST_USE_OF_ROUNDINGS) && looks_like_sums(errors);
}

// A variance's error is one for a whole row, or at most for a whole image. It is far below its term
// if the sums are blocked.
static bool looks_like_noise_of_statistics(const Errors *errors)
{
    const Shape *shape = &errors->trial->exact->shape;
    bool are_images = shape->rank > 3 && shape->dims[0];
    return is_noise(errors,
                    shape_span(shape, are_images ? 1 : MAX(shape->rank - 1, 0), shape->rank));
}

// A statistic that is near a half has room to be rounded either way, which a fault must not use.
static bool looks_like_stored_statistics(const Errors *errors)
{
    return looks_like_noise_of_statistics(errors) && is_within_variance(errors);
}

typedef struct TermRow {
    const char *name;      // in reports
    const char *framework; // whose captures have it from the start, as their metadata names it
    // Looks at a trial that passes with it. NULL if that is enough.
    bool (*is_borne_out)(const Errors *errors);
    const char *cause;  // makes `imprecise` an error that is within it, but does not bear it out
    bool truncates;     // and so may shrink the whole result
    bool moves_values;  // so a capture that fits without it need not fit with it
    bool is_weakness;   // it is never ok unless the graph asks for it, and its cause comes first
    bool only_explains; // it is too wide to vouch for anything, or to outrank another cause
} TermRow;

static const TermRow TERMS[TERM_COUNT] = {
    [TERM_ROUNDED_CHIRP] = {"rounded_chirp", .moves_values = true},
    [TERM_ADDED_STEPS] = {"added_steps", .moves_values = true},
    [TERM_STORED_SCALING] = {"stored_scaling", .moves_values = true},
    [TERM_WHOLE_LEVELS] = {"whole_levels", .moves_values = true},
    [TERM_OVERFLOWED_MASK] = {"overflowed_mask", .moves_values = true},
    [TERM_FINITE_MASK] = {"finite_mask", .moves_values = true},
    [TERM_STORED_DEVIATION] = {"stored_deviation", NULL, looks_like_stored_statistics,
                               .moves_values = true},
    [TERM_STORED_VARIANCE] = {"stored_variance", NULL, looks_like_stored_statistics,
                              .moves_values = true},
    [TERM_FUSED_PRODUCT] = {"fused_product"},
    [TERM_SPLIT_SUM] = {"split_sum", NULL, looks_like_rounded_sums},
    [TERM_FP8_SUM] = {"fp8_sum", NULL, looks_like_sums, .truncates = true},
    [TERM_FAST_FP8_SUM] =
        {"fast_fp8_sum", NULL, looks_like_sums,
         "The error is that of FP8 products that a tensor core adds up in its own 13 bits. Move "
         "the total into f32 every 128 terms, as is usual without use_fast_accum.",
         .truncates = true, .is_weakness = true},
    [TERM_OWN_CONSTANTS] = {"own_constants"},
    [TERM_OWN_WEIGHTS] = {"own_weights"},
    [TERM_OWN_FREQUENCIES] = {"own_frequencies"},
    [TERM_REGROUPED_SUM] = {"regrouped_sum", NULL, is_within_variance},
    [TERM_UNSEEN_CASTS] = {"unseen_casts", NULL, looks_like_noise},
    [TERM_F16_ACCUMULATOR] = {"f16_accumulator", NULL, has_no_bias},
    [TERM_ANY_ORDER] = {"any_order", NULL, is_within_variance},
    [TERM_SLIDING_TOTAL] = {"sliding_total", "onnxruntime", looks_like_noise,
                            "The error is within that of one total slid along the channels, which "
                            "keeps the roundings of the earlier ones. Sum each window afresh."},
    [TERM_ONE_PASS] = {"one_pass_variance", "onnxruntime", looks_like_noise_of_statistics,
                       "The error is within that of a variance taken as E[x^2] - E[x]^2. Subtract "
                       "the mean before squaring, or use Welford's method."},
    [TERM_LONG_TOTAL] =
        {"long_total", .only_explains = true,
         .cause = "The error is within that of a running sum that is accumulated in its own "
                  "dtype. Accumulate in a wider one."},
    [TERM_FAST_INTRINSIC] = {"fast_intrinsic", .only_explains = true,
                             .cause =
                                 "The error is within that of __expf, __logf, __sinf or __cosf. "
                                 "Build without --use_fast_math, or call the full function."},
    [TERM_NARROW_PARTIALS] = {"narrow_partials", "torch", looks_like_noise,
                              "The error is within that of partial sums or products that are kept "
                              "in 16 bits. Accumulate in f32, as is usual."},
};

#define EACH_TERM(term, terms)                               \
    for (BudgetTerm term = 0; (term) < TERM_COUNT; (term)++) \
        if ((terms)&1U << (term))

Rules rules_for(const Model *model, const TensorSet *capture, Precision precision)
{
    // ATen's operators have no specification but PyTorch's own kernels.
    const char *framework = map_get(&capture->metadata, FRAMEWORK_KEY);
    if (!framework && model->dialect == DIALECT_FX)
        framework = "torch";
    unsigned terms = 0;
    EACH_TERM (term, ~0U)
        if (framework && same(framework, TERMS[term].framework))
            terms |= 1U << term;
    return rules_at_precision((Rules){.mode = MODE_BUDGET, .terms = terms}, precision);
}

void note_terms(Arena *arena, Judgement *j, unsigned terms)
{
    j->terms.count = 0;
    EACH_TERM (term, terms)
        PUSH(arena, j->terms, TERMS[term].name);
}

static bool are_borne_out(Trial *trial, unsigned terms)
{
    EACH_TERM (term, terms) {
        if (!TERMS[term].is_borne_out || !trial->exact->is_float || !trial->captured->is_float)
            continue;
        Errors errors = errors_of(trial, TERMS[term].truncates);
        if (!TERMS[term].is_borne_out(&errors))
            return false;
    }
    return true;
}

static bool fits_with(Span *span, const Judgement *finding, unsigned terms, bool must_look_so)
{
    Rules rules = span->rules;
    rules.thorough = true;
    rules.terms |= terms;
    if (sample_fails(span, finding, rules))
        return false;
    Trial trial;
    trial_replay(&trial, span, rules);
    bool fits =
        trial_clears(&trial) && (!must_look_so || trial.is_sample || are_borne_out(&trial, terms));
    trial_end(&trial);
    return fits;
}

static bool repeats_its_last_operator(const Span *span)
{
    size_t sums = 0;
    EACH (node, span->nodes)
        sums += same((*node)->op, span->value->producer->op);
    return sums > 1;
}

static unsigned untried_terms(const Span *span)
{
    const Key *key = span->standing->key;
    unsigned ruled_out =
        (key->follows_folded_work ? 0 : 1U << TERM_OWN_WEIGHTS) |
        (key->is_of_port ? 0 : 1U << TERM_OWN_FREQUENCIES) |
        (key->is_of_port && repeats_its_last_operator(span) ? 0 : 1U << TERM_REGROUPED_SUM);
    return span->seen.terms & ~span->rules.terms & ~ruled_out;
}

// The next subset of `all` after `subset`, from the least up; or 0 after the last.
static unsigned next_subset(unsigned subset, unsigned all)
{
    return (subset - all) & all;
}

// `given` with the first subset of `others` that clears the finding, or 0.
static unsigned least_that_clears(Span *span, const Judgement *finding, unsigned given,
                                  unsigned others)
{
    for (unsigned some = 0; (some = next_subset(some, others));)
        if (fits_with(span, finding, given | some, true))
            return given | some;
    return 0;
}

// Those that reproduce an error are tried first, as they leave the least room. Of the others, what
// does not fit with them all fits with none, and that spares a real fault the search.
bool clears_with_terms(Span *span, const Judgement *finding, Rules *rules)
{
    unsigned moving = 0, widening = 0, untried = untried_terms(span);
    EACH_TERM (term, untried)
        if (!TERMS[term].is_weakness && !TERMS[term].only_explains)
            *(TERMS[term].moves_values ? &moving : &widening) |= 1U << term;
    unsigned needed = least_that_clears(span, finding, 0, moving), given = 0;
    while (!needed && widening) {
        if (__builtin_popcount(widening) == 1 || fits_with(span, finding, given | widening, false))
            needed = least_that_clears(span, finding, given, widening);
        given = next_subset(given, moving);
        if (!given)
            break;
    }
    rules->terms |= needed;
    return needed;
}

Cause cause_from_terms(Span *span, const Judgement *finding, bool only_weaknesses)
{
    unsigned untried = untried_terms(span);
    EACH_TERM (term, untried)
        if (TERMS[term].cause && TERMS[term].is_weakness == only_weaknesses &&
            fits_with(span, finding, 1U << term, only_weaknesses))
            return (Cause){CAUSE_PRECISION, TERMS[term].cause};
    return (Cause){0};
}
