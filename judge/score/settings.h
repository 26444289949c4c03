// What a capture says of how it was computed. The judge believes it both ways: a setting that is on
// gets its allowance from the start, and one that is off gets none.
#pragma once

#include "ir/graph.h"
#include "ir/tensorio/tensor_set.h"
#include "judge/explain/cause.h"

// Keys of a capture's metadata, by which an extracted case is judged as its source was.
#define PRECISION_KEY "irlens.precision"
#define ROUNDED_KEY "irlens.rounded." // and the name of an input that is a rounded copy

// The kinds of product that a framework has a switch for.
typedef enum ProductKind {
    PRODUCT_MATMUL,
    PRODUCT_CONVOLUTION,
    PRODUCT_RECURRENT,
    PRODUCT_KINDS
} ProductKind;

typedef struct Settings {
    DType autocast;                               // DTYPE_UNKNOWN if it was off
    Precision operands[PRODUCT_KINDS];            // what those of f32 may be rounded to first
    bool only_with_weights;                       // and other products keep their operands whole
    bool f16_accumulation;                        // in matrix products
    bool has_whole_f16_sums, has_whole_bf16_sums; // no such product rounds a part of its sum
    bool attention_reduction;                     // attention may keep its scores in 16 bits
    bool f16_cache; // an f32 attention reads its keys and values as f16
    bool is_on_gpu;
} Settings;

// A `precision` that the user gives replaces autocast and the operands'.
Settings settings_of(const TensorSet *capture, Precision precision);
// The 16-bit dtype that some of an f32 run is rounded to, or DTYPE_UNKNOWN. TF32 counts as f16.
DType narrowest_dtype(const Settings *settings);
// Whether it is a key of the metadata that settings_of reads.
bool is_settings_key(const char *key);
// As a clause for a report. NULL if they change nothing.
const char *settings_text(Arena *arena, const Settings *settings);

const char *precision_name(Precision precision);
bool precision_parse(const char *name, Precision *precision, Error *error);
