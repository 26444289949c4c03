// Reductions of an array that round each step to a dtype, in NumPy's order.
#pragma once

#include "ir/element.h"

static inline double rounded(double x, DType dtype)
{
    return dtype == DTYPE_F32 ? (float)x : round_to_float(x, dtype);
}

double reduce_sum(const double *values, int64_t count, DType dtype);
double reduce_mean(const double *values, int64_t count, DType dtype);
// At least 0. It and the next two are NaN if any value is.
double reduce_max(const double *values, int64_t count);
// These reorder `values`, which are at least one, and none negative.
double reduce_median(double *values, int64_t count, DType dtype);
double reduce_quantile(double *values, int64_t count, double quantile, DType dtype);
