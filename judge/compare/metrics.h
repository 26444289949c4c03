// How far a candidate `a` lies from a reference `b`, measured in one pass.
//
// Where both hold NaN, or the same infinity, they agree, and count as two zeros. Any other NaN or
// infinity makes each figure NaN or infinite. No figure depends on the number of threads.
#pragma once

#include "ir/view.h"
#include "judge/compare/histogram.h"

// Two views of real numbers, of one shape.
typedef struct Operands {
    View a, b;
    int threads;
} Operands;

// An element is within it if |a - b| <= atol + rtol |b|.
typedef struct Bound {
    double rtol, atol;
} Bound;

typedef struct Extreme {
    double value;
    int64_t at; // row-major; the first, if several tie
} Extreme;

typedef struct NonFinite {
    int64_t nans, infinities;
} NonFinite;

typedef struct Metrics {
    int64_t count;
    Extreme max_abs, max_rel; // the second is |a - b| / |b|
    double mean_abs, l2, cosine;
    double snr, psnr; // in dB, against the power of b and its greatest magnitude
    double max_ulps;  // in steps of the narrower dtype at b
    NonFinite in_a, in_b;
    int64_t non_finite;  // elements whose difference is not finite
    int64_t differing;   // elements whose difference is finite, and not 0
    Histogram histogram; // of those
    int64_t mismatched;  // elements outside the bound
    // The least of each that holds every element while the other stays, but for rounding.
    Bound needed;
} Metrics;

Metrics metrics_within(const Operands *operands, Bound bound);
// With no bound, so that each element that differs is mismatched.
Metrics metrics_measure(const View *a, const View *b, int threads);

// The elements with from <= |a - b| < to. Both are 0 for those that agree exactly, and infinite for
// those whose difference is not finite.
typedef struct Bin {
    double from, to;
    int64_t count;
} Bin;

enum { MAX_BINS = DECADES + 3 };

// Fills `bins`, least first and with no empty ones at the ends, and returns how many there are.
int metrics_bins(const Metrics *metrics, Bin *bins);

// The floating-point one with fewer digits, or `b` if neither is floating-point.
DType dtype_narrower(DType a, DType b);
