// How many errors fall in each of the few decades below the greatest. It is filled in one pass,
// before the greatest is known.
#pragma once

#include <stdint.h>

enum { DECADES = 6 };

// Zero-initialise one to make it. All the errors are below 10^top.
typedef struct Histogram {
    int top;
    double floors[DECADES];    // 10^(top - 1), 10^(top - 2), ...
    int64_t at_least[DECADES]; // how many errors reach each floor
} Histogram;

// `greatest` is the greatest of `errors`, and is finite and above 0.
void histogram_add(Histogram *histogram, const double *errors, int count, double greatest);
void histogram_merge(Histogram *histogram, Histogram other);
