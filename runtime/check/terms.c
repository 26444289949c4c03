// The further terms of a budget, and when each is taken.
//
// Correct kernels differ, and a budget wide enough for them all would hide faults. So a value is
// held against the tight budget first, and only one that fails is tried with the terms that matter
// to its span. Where a term reproduces the error, it is enough that the capture then fits. Where it
// only bounds the error, the capture must name an engine that has it, or the error must look like
// that term's.
#include "runtime/check/checker.h"

// As a root-mean-square score. A term is an upper bound, of which real kernels use little.
#define LEAST_USE_OF_TERM 0.05

static const View *captured_of(const Checker *c, const Span *span)
{
    return &standing_of(c, span->value)->captured->view;
}

static bool looks_like_noise(Checker *c, Span *span, Trial *trial)
{
    return error_is_unbiased_noise(trial, captured_of(c, span), LEAST_USE_OF_TERM, 1);
}

static Dim elements_of_a_statistic(const Shape *shape)
{
    bool are_images = shape->rank > 3 && shape->dims[0];
    return are_images    ? shape_count(shape) / shape->dims[0]
           : shape->rank ? shape->dims[shape->rank - 1]
                         : 1;
}

// A variance's error is one for a whole row, or at most for a whole image. It is far below its term
// if the sums are blocked.
static bool looks_like_noise_of_statistics(Checker *c, Span *span, Trial *trial)
{
    const View *captured = captured_of(c, span);
    return error_is_unbiased_noise(trial, captured, 0, elements_of_a_statistic(&captured->shape));
}

typedef struct TermRow {
    const char *name;      // in reports
    const char *framework; // whose captures have it from the start, as their metadata names it
    // Looks at a trial that passes with it. NULL if that is enough.
    bool (*is_borne_out)(Checker *c, Span *span, Trial *trial);
    const char *cause; // makes `imprecise` an error that is within it, but does not bear it out
} TermRow;

static const TermRow TERMS[TERM_COUNT] = {
    [TERM_ROUNDED_CHIRP] = {"rounded_chirp"},
    [TERM_ADDED_STEPS] = {"added_steps"},
    [TERM_WHOLE_LEVELS] = {"whole_levels"},
    [TERM_OWN_CONSTANTS] = {"own_constants"},
    [TERM_OWN_WEIGHTS] = {"own_weights"},
    [TERM_UNSEEN_CASTS] = {"unseen_casts", NULL, looks_like_noise},
    [TERM_SLIDING_TOTAL] = {"sliding_total", "onnxruntime", looks_like_noise,
                            "The error is within that of one total slid along the channels, which "
                            "keeps the roundings of the earlier ones. Sum each window afresh."},
    [TERM_ONE_PASS] = {"one_pass_variance", "onnxruntime", looks_like_noise_of_statistics,
                       "The error is within that of a variance taken as E[x^2] - E[x]^2. Subtract "
                       "the mean before squaring, or use Welford's method."},
    [TERM_NARROW_PARTIALS] = {"narrow_partials", "torch", looks_like_noise,
                              "The error is within that of partial sums or products that are kept "
                              "in 16 bits. Accumulate in f32, as is usual."},
};

#define EACH_TERM(term, terms)                               \
    for (BudgetTerm term = 0; (term) < TERM_COUNT; (term)++) \
        if ((terms)&1U << (term))

unsigned terms_of_engine(const Model *model, const TensorSet *capture)
{
    // ATen's operators have no specification but PyTorch's own kernels.
    const char *framework = map_get(&capture->metadata, "framework");
    if (!framework && model->dialect == DIALECT_FX)
        framework = "torch";
    unsigned terms = 0;
    EACH_TERM (term, ~0U)
        if (framework && same(framework, TERMS[term].framework))
            terms |= 1U << term;
    return terms;
}

void note_terms(Checker *c, Judgement *j, unsigned terms)
{
    j->terms.count = 0;
    EACH_TERM (term, terms)
        PUSH(&c->report->arena, j->terms, TERMS[term].name);
}

static bool are_borne_out(Checker *c, Span *span, Trial *trial, unsigned terms)
{
    if (trial->exact->is_float && trial->captured->is_float)
        EACH_TERM (term, terms)
            if (TERMS[term].is_borne_out && !TERMS[term].is_borne_out(c, span, trial))
                return false;
    return true;
}

static bool fits_with(Checker *c, Span *span, const Judgement *finding, unsigned terms,
                      bool must_look_so)
{
    Rules rules = c->rules;
    rules.thorough = true;
    rules.terms |= terms;
    Trial trial;
    trial_replay(&trial, c, span, rules);
    bool fits =
        trial_clears(&trial, finding) && (!must_look_so || are_borne_out(c, span, &trial, terms));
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

static unsigned untried_terms(const Checker *c, const Span *span)
{
    unsigned ruled_out = follows_folded_work(c, span->value) ? 0 : 1U << TERM_OWN_WEIGHTS;
    return span->terms & ~c->rules.terms & ~ruled_out;
}

bool clears_with_terms(Checker *c, Span *span, const Judgement *finding, Rules *rules)
{
    unsigned untried = untried_terms(c, span);
    // Each subset, from the least up: the engine need not have them all.
    for (unsigned terms = untried & -untried; terms; terms = (terms - untried) & untried)
        if (fits_with(c, span, finding, terms, true)) {
            rules->terms |= terms;
            return true;
        }
    return false;
}

bool explain_by_term(Checker *c, Span *span, Judgement *j)
{
    unsigned untried = untried_terms(c, span);
    EACH_TERM (term, untried)
        if (TERMS[term].cause && fits_with(c, span, j, 1U << term, false)) {
            j->verdict = VERDICT_IMPRECISE;
            j->cause = (Cause){"precision", TERMS[term].cause};
            return true;
        }
    return false;
}
