// Tells a weak kernel from a wrong one, where the weakness is a total that is kept in 16 bits.
//
// The error of a long total of like terms is large and all one way, as a fault's is. But the span
// can be computed again with such totals, and a weak kernel's result is then at or near ours.
#include "judge/explain/explain.h"
#include "judge/score/likeness.h"
#include "runtime/interpreter/node_rules.h"

// Of the squared error. A fault that is unrelated to our run leaves all of it, or more.
#define MOST_UNEXPLAINED 0.1

// In a longer span the terms are too far from the kernel's own, and each try costs too much.
enum { MOST_NODES = 16 };

// As roundings, of which 2²⁵ take about a second.
#define MOST_WORK_OF_A_TRY 0x1p25
#define MOST_WORK 0x1p26
#define WORK_OF_A_PRODUCT (1.0 / 32) // with its budget

typedef struct Weakness {
    int block;   // how many terms are summed widely before they join the total
    bool counts; // a mean's count is kept narrow too
} Weakness;

// A block is one term in a plain loop, 8 or 16 in a tensor core, and a tile's or a thread block's
// worth in other GPU kernels.
static const Weakness WEAKNESSES[] = {{1},  {1, true}, {8},   {16},  {32},
                                      {64}, {128},     {256}, {512}, {1024}};

typedef enum Agreement { AGREES_NOT, AGREES_NEARLY, AGREES_FULLY } Agreement;

static bool has_narrow_total(const Span *span)
{
    return span->seen.narrow.terms + span->seen.narrow.products > 0;
}

// Each term is rounded as it is stored, and at half of the levels of a scan's tree.
static double work_of_a_try(NarrowWork narrow, int block)
{
    return narrow.terms * (1 + log2(block) / 2) +
           narrow.products * (1.0 / block + WORK_OF_A_PRODUCT);
}

// Matrix products cost the most to try. One run rules out most of their faults, which are beyond
// even the worst that a narrow total can do.
static bool is_within_worst_case(Span *span, const Judgement *j)
{
    Rules rules = span->rules;
    rules.narrow_accumulator = 1;
    rules.thorough = true;
    return isinf(j->score) || (!sample_fails(span, j, rules) && explains(span_try(span, rules), j));
}

// As a root-mean-square score. Two runs of one sum differ by about 1, give or take chance.
static bool is_another_run(const Score *score)
{
    return score_typical(score) < 1 + 2 / sqrt((double)score->summed);
}

// Terms in our order give our bits. In another, as when atomic additions race, the total stalls
// about as far, and has roundings of its own.
static Agreement agreement_with(Span *span, const Judgement *j, Weakness way)
{
    Rules rules = span->rules;
    rules.narrow_block = way.block;
    rules.narrow_counts = way.counts;
    rules.narrow_accumulator = 1;
    if (sample_fails(span, j, rules))
        return AGREES_NOT;
    TrialResult loose = span_try(span, rules);
    double before = j->tally.error_square_sum, left = loose.score.error_square_sum;
    if (!explains(loose, j) || !has_narrow_total(span) || left > before)
        return AGREES_NOT;
    rules.narrow_accumulator = 0;
    if (!sample_fails(span, j, rules) && explains(span_try(span, rules), j))
        return AGREES_FULLY;
    return left < MOST_UNEXPLAINED * before && is_another_run(&loose.score) ? AGREES_NEARLY
                                                                            : AGREES_NOT;
}

static Agreement first_agreement(Span *span, const Judgement *j)
{
    NarrowWork narrow = span->seen.narrow;
    double spent = 0;
    for (size_t i = 0; i < COUNT_OF(WEAKNESSES) && has_narrow_total(span); i++) {
        double work = work_of_a_try(narrow, WEAKNESSES[i].block);
        if (work > MOST_WORK_OF_A_TRY || spent + work > MOST_WORK ||
            (WEAKNESSES[i].counts && !(span->seen.terms & 1U << TERM_LONG_TOTAL)))
            continue;
        if (spent == 0 && span_has_product(span) && !is_within_worst_case(span, j))
            break;
        spent += work;
        Agreement agreement = agreement_with(span, j, WEAKNESSES[i]);
        if (agreement)
            return agreement;
    }
    return AGREES_NOT;
}

Cause cause_from_weak_totals(Span *span, const Judgement *j, bool *agrees_fully)
{
    Agreement agreement = span->nodes.count > MOST_NODES ? AGREES_NOT : first_agreement(span, j);
    *agrees_fully = agreement == AGREES_FULLY;
    if (!agreement)
        return (Cause){0};
    Format stored = rules_storage_of(&span->rules, j->value, span->standing->traits.dtype);
    bool is_narrow = stored.bits && stored.bits <= format_of(DTYPE_F16).bits;
    return (Cause){CAUSE_PRECISION,
                   arena_format(span->replayer->arena,
                                "The error is that of a running sum or product that is "
                                "accumulated in %s. Accumulate in f32, as is usual.",
                                is_narrow ? dtype_name(stored.range) : "16 bits")};
}
