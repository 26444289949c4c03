// The two operands of a matmul or a convolution, and the axes that it sums over. Those are what
// gets quantised, and the axes along which its blocks run.
#pragma once

#include "passes/operands.h"
#include "runtime/quant/quantise.h"

enum { MAX_FACTOR_STEPS = 4 };

typedef struct Factor {
    Value **use; // among the node's arguments
    BlockAxes axes;
    // The rest is set if the operand is a weight of floats, at most transposed and cast.
    Value *weight;
    const Data *data;
    BlockAxes weight_axes;
    Node *steps[MAX_FACTOR_STEPS]; // from the operand back to the weight
    int step_count;
} Factor;

// Whether the sweep's current node is such a product. An operand of unknown rank has no axes.
bool factors_of(const Rewriter *rw, Factor factors[2]);
