// What is known of one captured value. Score measures it, blame gives it its verdict, explain finds
// its cause, and the reports read it.
#pragma once

#include "judge/bind/origins.h"
#include "judge/compare/judge.h"
#include "judge/compare/portrait.h"
#include "judge/explain/cause.h"

#define RESOLUTION_LIMIT 0.5 // a pass that could hide a larger share of the value proves nothing

typedef enum Verdict {
    VERDICT_OK,
    VERDICT_WRONG,
    VERDICT_IMPRECISE,
    VERDICT_OVERFLOW,
    VERDICT_INHERITED,
    VERDICT_UNCHECKED,
    VERDICT_COUNT
} Verdict;

// The element that shows a finding best.
typedef struct Witness {
    int64_t position; // row-major
    double exact, captured, sigma;
    bool has_input; // the node has one operand of this shape
    double input;
} Witness;

// Of a finding in a packed request, counted from the request's first token.
typedef struct WrongTokens {
    bool are_known;
    int64_t worst, first;
    bool has_all_rows; // the value has one for each token, and not only for the last
} WrongTokens;

typedef struct Judgement {
    const Value *value; // has no producer if it is a weight that the capture holds otherwise
    Verdict verdict;
    double score;      // the largest error, in standard deviations of the budget; NaN if none
    double resolution; // the smallest error that would show, as a share of the value; likewise
    Type captured;
    Shape expected;
    DType due_dtype; // what its node gives, if it is a finding for being of another dtype
    Score tally;
    Witness witness;
    Values span;             // for a finding, in execution order, ending with the value itself
    VEC(const char *) terms; // of the budget, beyond the tight one, that it needed to pass
    Cause cause;
    const Ruling *ruling; // if the user's tolerance decided, in place of the budget
    const char *reason;   // why it is unchecked
    const Value *origin;  // the finding that it inherits from
    const Key *key;       // what the capture has it as
    // For a finding: the capture's own key that holds its worst element, and the ranks whose
    // replicas or shares have this fault, or were found right.
    const char *worst_key;
    Ranks wrong_ranks, right_ranks;
    bool is_in_share;         // which is one rank's shard or term
    VEC(const char *) idioms; // for a finding, the kinds that its span runs through
    Values next;  // for a finding, the values in its span that would narrow it down most
    double drift; // the relative L2 error against a run from the inputs alone; NaN if none
    // How the walk takes the captured elements, as it goes on from them.
    bool is_rounded_copy, is_constant;
    bool is_carried;          // it is an input, held against the step before
    const Portrait *portrait; // of a finding, if the options ask for it
    WrongTokens tokens;
} Judgement;

typedef VEC(Judgement) Judgements;

// One for which nothing has been measured.
static inline Judgement judgement_new(const Key *key, Type captured)
{
    return (Judgement){key->value,           VERDICT_UNCHECKED, .score = NAN, .resolution = NAN,
                       .captured = captured, .key = key,        .drift = NAN};
}

static inline bool verdict_is_finding(Verdict verdict)
{
    return verdict == VERDICT_WRONG || verdict == VERDICT_IMPRECISE || verdict == VERDICT_OVERFLOW;
}

// How many elements have failed by being a NaN or an infinity.
static inline int64_t failed_non_finite(const Score *score)
{
    return score->failed_nan + score->failed_plus_infinity + score->failed_minus_infinity;
}
