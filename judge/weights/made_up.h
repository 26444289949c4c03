// Elements for the weights that are on the meta device, so that two graphs can be run.
//
// Each original weight (ir/recipe.h) is drawn from its name and shape, at a scale that suits its
// use, and every other weight is made of those by its recipe. So both graphs see one checkpoint.
//
// A weight that only B has, with no recipe that leads back to A's, is never drawn: any rewrite
// would then look wrong. Its recipe may be guessed, and otherwise it stays absent.
#pragma once

#include "ir/recipe.h"
#include "runtime/kernels/backend.h"

// What has been made so far, which a series of comparisons shares. Zero-initialise one to make it.
typedef struct WeightStore {
    Arena arena;
    Map pools, windows, made;
} WeightStore;

// What a guess prefers where the shapes leave a choice. They are tried in this order.
typedef enum RecipeGuess {
    GUESS_PLAIN,
    GUESS_TRANSPOSED,
    GUESS_DECLARED_ORDER,
    GUESS_NOTHING
} RecipeGuess;

typedef struct AssumedRecipe {
    const Value *weight; // of B
    const char *recipe;
} AssumedRecipe;

typedef struct MadeUpCounts {
    size_t drawn;    // originals
    size_t borrowed; // weights that took the elements of their namesake in the other graph
    size_t assumed;  // recipes that were guessed
} MadeUpCounts;

// What a report must say of the weights that a verdict rests on.
typedef struct MadeUp {
    MadeUpCounts counts;
    VEC(AssumedRecipe) assumed;
} MadeUp;

typedef struct LentWeight {
    Value *weight;
    Data *own;
} LentWeight;

// The caller sets all but `lent` and `made_up`.
typedef struct WeightLoan {
    WeightStore *store;
    Arena *arena; // for `lent` and `made_up`
    const Backend *backend;
    uint64_t seed;
    RecipeGuess guess;
    VEC(LentWeight) lent;
    MadeUp made_up;
} WeightLoan;

// Gives the weights of both models other Data, until weights_take_back.
void weights_lend(WeightLoan *loan, Model *a, Model *b);
void weights_take_back(WeightLoan *loan);

// learned.c. Puts the weights that were learned on the meta device, as originals, and leaves the
// constants that are part of the program. Returns how many it moved, in the model that had more.
size_t weights_forget_learned(Model *a, Model *b);
