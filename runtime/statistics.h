// What the elements of one tensor are like.
#pragma once

#include "ir/view.h"

enum { VALUE_BINS = 10 };

// The measures are of the finite elements, and mean nothing if there are none.
typedef struct Statistics {
    int64_t finite, nans, infinities, zeros;
    Cell min, max;
    double mean, deviation; // the standard deviation, with no correction for a sample
} Statistics;

// Bin i holds the finite elements from edge i up to edge i + 1, and the last holds that too.
typedef struct ValueHistogram {
    int bins; // 0 if nothing is finite, and 1 if all are equal
    double edges[VALUE_BINS + 1];
    int64_t counts[VALUE_BINS];
} ValueHistogram;

// The view's dtype is real.
Statistics statistics_of(const View *view);
ValueHistogram value_histogram_of(const View *view, const Statistics *statistics);
