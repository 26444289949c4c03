// Pairs the tensors of a candidate A with those of a reference B, step by step, and judges each
// pair.
#pragma once

#include "ir/tensorio/ggml_types.h"
#include "ir/tensorio/name_map.h"
#include "ir/tensorio/tensor_steps.h"
#include "judge/bind/match.h"
#include "judge/compare/judge.h"
#include "judge/explain/cause.h"

typedef struct CompareOptions {
    Tolerances tolerances;
    NameMap names; // from A's to B's
    bool allow_reshape;
    bool allow_transpose;  // and else a reshape
    bool pairs_by_numbers; // what names leave
    bool fail_fast;
    int threads;
} CompareOptions;

typedef enum PairOutcome {
    PAIR_PASSED,
    PAIR_FAILED,
    PAIR_MEASURED,  // the rule asked nothing
    PAIR_UNCHECKED, // its elements are not numbers, or not there; or it is only near
    PAIR_SKIPPED,   // an earlier pair failed, and that was to be the end
    PAIR_OUTCOME_COUNT
} PairOutcome;

// Why two tensors are taken for one value.
typedef enum Basis {
    BASIS_NAME,
    BASIS_MAP,
    BASIS_NUMBERS, // they are too close to be two values
    BASIS_RULE,    // their like in another layer, or on another rank, are
    BASIS_RESULT,  // each is what its model returned
    BASIS_NEAR     // they may be two, and so the pair is not judged
} Basis;

typedef struct TensorPair {
    const char *name; // in A, and what tolerances go by
    const char *reference_name;
    size_t step;                 // a place among the comparison's steps
    const Data *a_data, *b_data; // as in their files, or as a binding or a part makes them
    const StoredBlocks *a_blocks, *b_blocks; // that they were stored in, or NULL
    PairOutcome outcome;
    Basis basis;
    const Key *key;   // of A, with its binding; NULL if the pair is of a name
    int rank;         // that has A's side of it, or its worst element; or NO_RANK
    const char *part; // the subscript that is taken of B's tensor, or ""
    const char *note; // why it was not compared, or what was done to it first; or NULL
    // The rest is there only if `compared`.
    bool compared;
    View a, b; // real numbers, of one shape
    Ruling *ruling;
    Cause cause; // of one of the first that fail
} TensorPair;

typedef struct Unpaired {
    const char *name;
    size_t step;
    bool is_in_a;
    bool is_in_part; // pairs have the rest of it
} Unpaired;

// Zero-initialise one to make it, and free its arena. It borrows from both TensorSteps.
typedef struct Comparison {
    Arena arena;
    const TensorSteps *a, *b;
    VEC(int64_t) steps;     // the number of each that either side has
    VEC(TensorPair) pairs;  // by step, and then in execution order if either side knows it
    VEC(Unpaired) unpaired; // by step
    Omissions omissions;    // of both sides
    Map names;              // its keys are those of the pairs and of the unpaired
    Map namesakes;          // its keys are on both sides, but of no pair by that
    bool is_lost; // in some step, both sides go on after the last pair that numbers bear out
    size_t counts[PAIR_OUTCOME_COUNT];
} Comparison;

// Steps pair by their numbers. Every pair is left skipped. It fails if the map cannot be applied.
bool comparison_pair(Comparison *comparison, const TensorSteps *a, const TensorSteps *b,
                     const CompareOptions *options, Error *error);
void comparison_judge(Comparison *comparison, const CompareOptions *options);
