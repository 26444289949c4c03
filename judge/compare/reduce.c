// A sum is pairwise, in runs of eight lanes, as NumPy's is, so that it rounds in the same places. A
// median or a quantile is selected without a sort, and reorders its array.
#include "judge/compare/reduce.h"

#include "ir/base/arena.h"

enum { LANES = 8, LONGEST_RUN = 128 };

double reduce_sum(const double *values, int64_t count, DType dtype)
{
    if (count > LONGEST_RUN) {
        int64_t half = count / 2 / LANES * LANES;
        return rounded(reduce_sum(values, half, dtype) +
                           reduce_sum(values + half, count - half, dtype),
                       dtype);
    }
    double sums[LANES] = {0};
    int64_t i = 0;
    for (; i < count / LANES * LANES; i++)
        sums[i % LANES] = rounded(sums[i % LANES] + rounded(values[i], dtype), dtype);
    for (int gap = 1; gap < LANES; gap *= 2)
        for (int lane = 0; lane < LANES; lane += 2 * gap)
            sums[lane] = rounded(sums[lane] + sums[lane + gap], dtype);
    for (; i < count; i++)
        sums[0] = rounded(sums[0] + rounded(values[i], dtype), dtype);
    return sums[0];
}

double reduce_mean(const double *values, int64_t count, DType dtype)
{
    return rounded(reduce_sum(values, count, dtype) / (double)count, dtype);
}

double reduce_max(const double *values, int64_t count)
{
    double greatest = 0;
    for (int64_t i = 0; i < count && !isnan(greatest); i++)
        greatest = values[i] <= greatest ? greatest : values[i];
    return greatest;
}

static unsigned byte_at(double value, int shift)
{
    return float_cell(value).u >> shift & 0xFF;
}

// The value that would be at `rank` after sorting. Such doubles sort as their bytes do, so this
// narrows them down a byte at a time, and no input makes it slow.
static double select_rank(double *values, int64_t count, int64_t rank)
{
    for (int shift = 56; shift >= 0; shift -= 8) {
        int64_t counts[256] = {0}, kept = 0;
        for (int64_t i = 0; i < count; i++)
            counts[byte_at(values[i], shift)]++;
        unsigned byte = 0;
        while (rank >= counts[byte])
            rank -= counts[byte++];
        for (int64_t i = 0; i < count; i++)
            if (byte_at(values[i], shift) == byte) {
                double value = values[i];
                values[i] = values[kept];
                values[kept++] = value;
            }
        count = kept;
    }
    return values[0];
}

double reduce_median(double *values, int64_t count, DType dtype)
{
    if (isnan(reduce_max(values, count)))
        return NAN;
    double high = select_rank(values, count, count / 2);
    return count % 2 ? high : rounded(select_rank(values, count, count / 2 - 1) + high, dtype) / 2;
}

double reduce_quantile(double *values, int64_t count, double quantile, DType dtype)
{
    if (isnan(reduce_max(values, count)))
        return NAN;
    double place = rounded(rounded((double)(count - 1), dtype) * rounded(quantile, dtype), dtype);
    int64_t below = MIN((int64_t)place, count - 1);
    double low = select_rank(values, count, below);
    double high = select_rank(values, count, MIN(below + 1, count - 1));
    double gap = rounded(high - low, dtype), share = place - floor(place);
    return rounded(share < 0.5 ? low + rounded(gap * share, dtype)
                               : high - rounded(gap * rounded(1 - share, dtype), dtype),
                   dtype);
}
