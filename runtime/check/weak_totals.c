// Tells a weak kernel from a wrong one, where the weakness is a total that is kept in 16 bits.
//
// The error of a long total of like terms is large and all one way, as a fault's is. But the span
// can be computed again with such totals, and a weak kernel's result is then at or near ours.
#include "runtime/check/likeness.h"
#include "runtime/ops/node_rules.h"

// Of the squared error. A fault that is unrelated to our run leaves all of it, or more.
#define MOST_UNEXPLAINED 0.1

// In a longer span the terms are too far from the kernel's own, and each try costs too much.
enum { MOST_NODES = 16 };

// How many terms are summed widely before they join the total: one in a plain loop, 8 or 16 in a
// tensor core, and a tile's or a thread block's worth in other GPU kernels.
static const int BLOCKS[] = {1, 8, 16, 32, 64, 128, 256, 512, 1024};

typedef struct Fit {
    bool fits;
    Score score;
} Fit;

static Fit try_rules(Checker *c, Span *span, const Judgement *j, Rules rules)
{
    Trial trial;
    trial_replay(&trial, c, span, rules);
    bool fits = trial_clears(&trial, j) && trial.score.undecided <= j->tally.undecided;
    Fit fit = {fits, trial.score};
    trial_end(&trial, c, span);
    return fit;
}

static bool has_narrow_total(const Span *span)
{
    return span->lowerings & 1U << LOWERING_NARROW_TOTAL;
}

// Matrix products cost the most to try. One run rules out most of their faults, which are beyond
// even the worst that a narrow total can do.
static bool is_within_worst_case(Checker *c, Span *span, const Judgement *j)
{
    Rules rules = c->rules;
    rules.narrow_accumulator = 1;
    rules.thorough = true;
    return isinf(j->score) || try_rules(c, span, j, rules).fits;
}

// As a root-mean-square score. Two runs of one sum differ by about 1, give or take chance.
static bool is_another_run(const Score *score)
{
    return score_typical(score) < 1 + 2 / sqrt((double)score->summed);
}

// Terms in our order give our bits. In another, as when atomic additions race, the total stalls
// about as far, and has roundings of its own.
static Agreement agreement_in_blocks(Checker *c, Span *span, const Judgement *j, int block)
{
    Rules rules = c->rules;
    rules.narrow_block = block;
    rules.narrow_accumulator = 1;
    Fit loose = try_rules(c, span, j, rules);
    double before = j->tally.error_square_sum, left = loose.score.error_square_sum;
    if (!loose.fits || !has_narrow_total(span) || left > before)
        return AGREES_NOT;
    rules.narrow_accumulator = 0;
    if (try_rules(c, span, j, rules).fits)
        return AGREES_FULLY;
    return left < MOST_UNEXPLAINED * before && is_another_run(&loose.score) ? AGREES_NEARLY
                                                                            : AGREES_NOT;
}

Agreement explain_by_weak_totals(Checker *c, Span *span, Judgement *j)
{
    if (!has_narrow_total(span) || span->nodes.count > MOST_NODES ||
        (span_has_product(span) && !is_within_worst_case(c, span, j)))
        return AGREES_NOT;
    Agreement agreement = AGREES_NOT;
    for (size_t i = 0; i < COUNT_OF(BLOCKS) && has_narrow_total(span) && !agreement; i++)
        agreement = agreement_in_blocks(c, span, j, BLOCKS[i]);
    if (!agreement)
        return agreement;
    Format stored = rules_storage_of(&c->rules, j->value, standing_of(c, j->value)->traits.dtype);
    bool is_narrow = stored.bits && stored.bits <= format_of(DTYPE_F16).bits;
    j->verdict = VERDICT_IMPRECISE;
    j->cause =
        (Cause){"precision", arena_format(&c->report->arena,
                                          "The error is that of a running sum or product that is "
                                          "accumulated in %s. Accumulate in f32, as is usual.",
                                          is_narrow ? dtype_name(stored.range) : "16 bits")};
    return agreement;
}
