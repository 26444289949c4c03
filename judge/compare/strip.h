// A run of the elements of two tensors, as doubles. It is short enough to stay in cache.
#pragma once

#include "judge/compare/metrics.h"

#include <stdalign.h>

enum { STRIP = 512 };

// Where the next strip's elements lie in memory. Their size is 0 if they do not lie together.
typedef struct Upcoming {
    const char *start;
    int64_t element_size;
} Upcoming;

// Past `count`, each array holds zeros.
typedef struct Strip {
    alignas(64) double a[STRIP];
    double b[STRIP];
    double error[STRIP]; // |a - b|, taken before any integer is rounded to a double
    int64_t first, count;
    Upcoming next_a, next_b;
} Strip;

// The same elements with as few axes as can be, which is how strip_next wants them.
Operands operands_coalesced(const Operands *operands);
// Moves on to the next STRIP elements, or those before `end`. False if there are none. A new strip
// has only its `first` set.
bool strip_next(Strip *strip, const Operands *operands, int64_t end);
// Starts the next strip's `i`-th pair on its way from memory, to arrive while this one is worked
// on.
static inline __attribute__((always_inline)) void strip_prefetch_next(const Strip *strip, int i)
{
    __builtin_prefetch(strip->next_a.start + i * strip->next_a.element_size);
    __builtin_prefetch(strip->next_b.start + i * strip->next_b.element_size);
}
// Gives back the mapped pages of elements [first, end).
void operands_release(const Operands *operands, int64_t first, int64_t end);

// Holds every value of every dtype exactly.
long double cell_exact(Cell cell, DType dtype);
