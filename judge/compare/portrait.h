// Where a tensor's errors lie and how large they are, kept for a report to draw after the tensors
// are gone.
#pragma once

#include "judge/compare/error_grids.h"
#include "judge/compare/metrics.h"

typedef struct Portrait {
    Shape shape;
    Heatmaps heatmaps;
    Bin bins[MAX_BINS];
    int bin_count;
} Portrait;

// `a` and the reference `b` have one shape and real elements. NULL if they have none.
const Portrait *portrait_of(Arena *arena, const View *a, const View *b, int threads);
// NULL stays NULL.
const Portrait *portrait_copy(Arena *arena, const Portrait *portrait);
