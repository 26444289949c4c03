// What the recognisers of the idioms share. Each is asked whether an idiom ends at a value.
#pragma once

#include "passes/idioms/idioms.h"
#include "passes/idioms/patterns.h"
#include "passes/idioms/probe.h"

typedef struct Recogniser {
    Arena *arena; // of the idioms
    Rewriter rw;
    Prober prober;
    Map tables, masks; // what has been learnt of each, by value id, as the layers share them
} Recogniser;

// The idiom has only its result. One that is declined may be left in any state.
bool recognise_norm(Recogniser *r, Idiom *idiom);
bool recognise_rotary(Recogniser *r, Idiom *idiom);
bool recognise_attention(Recogniser *r, Idiom *idiom);
bool recognise_gated_mlp(Recogniser *r, Idiom *idiom);
bool recognise_activation(Recogniser *r, Idiom *idiom);

// Adds the nodes that matched. A node may be added twice, and in any order.
void idiom_add_match(Recogniser *r, Idiom *idiom, const Match *m);
// Adds the node that gives `value`, and the copies after it. Returns that node, or NULL.
const Node *idiom_add_producer(Recogniser *r, Idiom *idiom, Value *value);

// Fills in the frequencies, from tables that have a column for each pair or for each element. False
// if they can be computed, and are not those of a rotation.
bool fit_frequencies(Recogniser *r, Value *cos, Value *sin, RotaryConstants *rotary);

typedef enum MaskForm { MASK_ADDS, MASK_SHOWS, MASK_HIDES } MaskForm;

typedef struct Mask {
    Value *value;
    MaskForm form;
} Mask;

// GPT-2 has one for the order and one for padding. BERT's first code hid a key by adding -10,000.
enum { MAX_MASKS = 2, HIDDEN_SCORE = -9984 }; // as bf16 rounds that

// Gives an attention its masks as operands, and fills in what they leave visible.
void read_masks(Recogniser *r, Idiom *attention, const Mask *masks, int count, bool is_causal);

// What a fused node works in.
static inline DType at_least_f32(DType dtype)
{
    return is_half(dtype) ? DTYPE_F32 : dtype;
}

// DIM_UNKNOWN if it has no such axis. `axis` counts from the end.
static inline Dim last_dim(const Value *value, int axis)
{
    return rank_of(value) >= -axis ? dim_of(value, axis) : DIM_UNKNOWN;
}
