// What the parts of this folder share: the original weights that two graphs are made of.
#pragma once

#include "judge/weights/made_up.h"

// The later of two uses decides a weight's scale.
typedef enum WeightRole {
    ROLE_UNKNOWN,
    ROLE_OFFSET, // it is added
    ROLE_TABLE,  // its rows are looked up
    ROLE_GAIN,   // it scales, element by element
    ROLE_FACTOR, // of a matmul or a convolution
    ROLE_POSITIVE
} WeightRole;

typedef struct WeightUse {
    WeightRole role;
    int64_t fan_in; // of a factor: how many of its elements go into one of the product's
    size_t first;   // the place of its first reader, from 1; 0 if nothing reads it
} WeightUse;

// Floats are uniform within `reach` of `centre`.
typedef struct WeightScale {
    double centre, reach;
} WeightScale;

typedef struct Original {
    const char *name, *recipe;
    Shape shape;
    // The first weight that is made of it, which gives it its dtype and its use.
    Model *model;
    const Value *weight;
    WeightUse use;
    bool is_table; // such as a causal mask, which a pass may replace by a flag
    bool is_in_a, is_read_by_b;
    const char *guessed; // its recipe in terms of A's originals, or NULL
    const Data *data;    // NULL until it is needed
} Original;

typedef VEC(Original *) Originals;

// uses.c. By value id.
WeightUse *weight_uses(Arena *arena, const Model *model);
WeightScale weight_scale(WeightUse use, const Shape *shape);

// guess.c. Sets `guessed` of those that B gained, where they can be made of those that A lost.
void guess_recipes(Arena *arena, Originals lost, Originals gained, RecipeGuess guess);

// draw.c. NULL for a dtype or a size that cannot be drawn. It lasts as long as the store.
const Data *original_draw(const WeightLoan *loan, const Original *original);
