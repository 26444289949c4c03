// The number formats of `quant` and the pass fake-quant. docs/reference/tensors.md defines them.
#pragma once

#include "ir/base/error.h"
#include "ir/dtype.h"

// How the scale of a block follows from its largest magnitude. quantise.c computes each rule, and
// passes/emit_quantised.c writes it as nodes.
typedef enum ScaleRule {
    SCALE_NONE,
    SCALE_F32,          // that magnitude becomes the element's largest
    SCALE_POWER_OF_TWO, // an E8M0, by the OCP's rule
    SCALE_TWO_LEVELS    // an E4M3, times an f32 for the whole tensor
} ScaleRule;

enum { BLOCK_IS_TENSOR = 0, BLOCK_IS_CHANNEL = -1 };

typedef struct QuantFormat {
    const char *name;
    DType element;
    ScaleRule rule;
    int64_t block; // how many elements share a scale, or one of the two above
} QuantFormat;

typedef VEC(QuantFormat) QuantFormats;

// Reads a spelling such as int4:128, which the format borrows as its name.
bool quant_format_parse(const char *text, QuantFormat *format, Error *error);

// The magnitudes that a dtype holds. An integer's are those of a float's subnormals.
typedef struct NumberGrid {
    double least_normal;
    double epsilon; // the step in a binade, as a share of its start
    double largest;
} NumberGrid;

NumberGrid grid_of(DType dtype);

static inline double grid_least(NumberGrid grid)
{
    return grid.least_normal * grid.epsilon;
}

// The power of two at which the last binade starts.
static inline double grid_top(NumberGrid grid)
{
    return ldexp(1, ilogb(grid.largest));
}

#define LEAST_F32_SCALE 0x1p-126
#define LEAST_E8M0_SCALE 0x1p-127
