// Pooling over regions of interest, from [batch, channels, rows, columns] to
// [regions, channels, bins down, bins across]. A box is left, top, right and bottom.
#pragma once

#include "runtime/tensor/tensor.h"

typedef struct Regions {
    Tensor *boxes;  // [regions, 4]
    Tensor *images; // [regions], each a place in the batch
    double scale;   // from a box's units to elements
    Dim bins[2];
    // Whether each bin is sampled by linear interpolation. If not, each box and each bin is rounded
    // to whole elements, the largest is taken, and the rest of this is not read.
    bool interpolates;
    bool half_pixel;    // boxes count from an element's corner, and may be under one element wide
    bool takes_largest; // of all the weighted elements in a bin, and not the mean of its samples
    Dim samples;        // along each side of a bin; 0 for one to each element
} Regions;

Tensor *math_pool_regions(Eval *e, Tensor *x, const Regions *all);
