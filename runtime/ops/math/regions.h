// Pooling over regions of interest, from [batch, channels, rows, columns] to
// [regions, channels, bins down, bins across]. A box is left, top, right and bottom.
#pragma once

#include "runtime/tensor/tensor.h"

typedef struct Regions {
    Tensor *boxes;  // [regions, 4]
    Tensor *images; // [regions], each a place in the batch
    double scale;   // from a box's units to elements
    Dim bins[2];
} Regions;

typedef struct Alignment {
    Dim samples;        // along each side of a bin; 0 for one to each element
    bool half_pixel;    // boxes count from an element's corner, and may be under one element wide
    bool takes_largest; // of all the weighted elements in a bin, and not the mean of its samples
} Alignment;

// Samples each bin by linear interpolation.
Tensor *math_region_align(Eval *e, Tensor *x, Regions regions, Alignment spec);
// Rounds each box and each bin to whole elements, and takes the largest.
Tensor *math_region_max_pool(Eval *e, Tensor *x, Regions regions);
