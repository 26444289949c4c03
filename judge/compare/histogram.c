// Each decade counts the errors that reach its floor, which needs no logarithm for each element.
// When a greater error comes, the decades move up and the lowest drop out, so the counts that
// remain are exact.
#include "judge/compare/histogram.h"

#include "runtime/cpu/fast_paths.h"

#include <float.h>

static bool is_empty(const Histogram *histogram)
{
    return histogram->at_least[DECADES - 1] == 0;
}

// The lowest decades drop out.
static void raise_top(Histogram *histogram, int top)
{
    int rise = is_empty(histogram) ? DECADES : top - histogram->top;
    for (int k = DECADES - 1; rise > 0 && k >= 0; k--) {
        histogram->at_least[k] = k >= rise ? histogram->at_least[k - rise] : 0;
        histogram->floors[k] = fmax(pow(10, top - 1 - k), DBL_TRUE_MIN);
        histogram->top = top;
    }
}

// 1 or 0. Numbers with no sign are in the order of their bits, and this is quicker than a
// comparison.
static inline int64_t reaches(double error, double floor)
{
    return (int64_t)((float_cell(floor).u - 1 - float_cell(error).u) >> 63);
}

WIDELY_VECTORISED static void count_errors(Histogram *restrict histogram, const double *errors,
                                           int count)
{
    Histogram sum = *histogram; // a copy stays in registers
    for (int i = 0; i < count; i++)
        for (int k = 0; k < DECADES; k++)
            sum.at_least[k] += reaches(errors[i], sum.floors[k]);
    *histogram = sum;
}

void histogram_add(Histogram *histogram, const double *errors, int count, double greatest)
{
    if (is_empty(histogram) || greatest >= 10 * histogram->floors[0])
        raise_top(histogram, (int)floor(log10(greatest)) + 1);
    count_errors(histogram, errors, count);
}

void histogram_merge(Histogram *histogram, Histogram other)
{
    if (is_empty(&other))
        return;
    raise_top(histogram, other.top);
    raise_top(&other, histogram->top);
    for (int k = 0; k < DECADES; k++)
        histogram->at_least[k] += other.at_least[k];
}
