// A few elements of a tensor, from the same row-major places in any tensor of its size. They say
// quickly which of many tensors could be the same one.
#pragma once

#include "ir/graph.h"

enum { SKETCH_SIZE = 32 };

typedef struct Sketch {
    int64_t count;
    bool is_float;
    int distinct; // among the samples
    double samples[SKETCH_SIZE];
} Sketch;

Sketch sketch_of(const View *view);
// Whether many other operands would give the same elements, as with a comparison or all zeros.
bool sketch_says_little(const Sketch *sketch);
// That quantile of the sizes of its samples, without those that are 0 or not finite; or else 0.
double sketch_magnitude(const Sketch *sketch, double quantile);
// The mean of |a - b| / (|a| + |b|): 0 if they are equal, and about 0.7 if they are unrelated.
double sketch_distance(const Sketch *a, const Sketch *b);
// The same, but it stops at some distance beyond `most`. Unrelated tensors take a sample or two.
double sketch_distance_up_to(const Sketch *a, const Sketch *b, double most);
// The greatest distance at which rounding can leave two computations of one of the model's values.
double sketch_reach(const Model *model);
// Likewise, where `dtype` is the narrowest.
double sketch_reach_in(DType dtype);
