// A run of the elements of two tensors, as doubles. It is short enough to stay in cache.
#pragma once

#include "runtime/compare/metrics.h"

#include <stdalign.h>

enum { STRIP = 512 };

// Past `count`, each array holds zeros.
typedef struct Strip {
    alignas(64) double a[STRIP];
    double b[STRIP];
    double error[STRIP]; // |a - b|, taken before any integer is rounded to a double
    int64_t first, count;
} Strip;

// The same elements with as few axes as can be, which is how strip_load wants them.
Operands operands_coalesced(const Operands *operands);
// At most STRIP elements from `first` on, and none from `end` on.
void strip_load(Strip *strip, const Operands *operands, int64_t first, int64_t end);
// Gives back the mapped pages of elements [first, end).
void operands_release(const Operands *operands, int64_t first, int64_t end);

// Holds every value of every dtype exactly.
long double cell_exact(Cell cell, DType dtype);
