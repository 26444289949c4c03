// What a tensor loses in a format.
#pragma once

#include "runtime/quant/quantise.h"

typedef struct Loss {
    double cosine, max_abs, mean_abs, snr;
    QuantTally tally;
} Loss;

// Leaves the dequantised elements in `target`, as quantise does.
Loss loss_measure(const View *source, const QuantFormat *format, BlockAxes axes, int threads,
                  void *target);
