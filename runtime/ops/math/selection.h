// Selections whose size depends on the data. They run on the host.
#pragma once

#include "runtime/tensor/tensor.h"

typedef struct Distinct {
    Tensor *slices;
    Tensor *firsts;  // where each first occurs
    Tensor *inverse; // which of them each slice of the operand is
    Tensor *counts;
} Distinct;

// The distinct slices across `axis`: ascending, or else in the order in which they first occur.
// It is undetermined where a tie could change them.
Distinct math_distinct(Eval *e, Tensor *x, int64_t axis, bool ascending);

typedef struct Suppression {
    bool centred;      // a box is its centre and its size, and not two opposite corners
    Dim limit;         // of the boxes that are kept, for each image and class
    double overlap;    // the intersection over union above which a better box suppresses another
    Tensor *threshold; // that a score must be above, or NULL
} Suppression;

// Non-maximum suppression of [images, boxes, 4] by [images, classes, boxes]. Gives a row of image,
// class and box for each that is kept.
Tensor *math_suppress_overlaps(Eval *e, Tensor *boxes, Tensor *scores, Suppression spec);
