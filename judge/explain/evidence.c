#include "judge/explain/patterns.h"

#include "runtime/record/threshold.h"

enum { WINDOWS = 32, WINDOW = 1 << 14 };

Evidence evidence_coalesced(const Evidence *evidence)
{
    Evidence flat = *evidence;
    flat.exact = view_coalesced(flat.exact);
    flat.captured = view_coalesced(flat.captured);
    flat.variance = flat.variance.base ? view_coalesced(flat.variance) : flat.variance;
    return flat;
}

double evidence_reach(const Evidence *evidence, int64_t index)
{
    if (!evidence->variance.base)
        return evidence->atol + evidence->rtol * fabs(element_of(&evidence->exact, index));
    double sigma = sqrt(view_get(&evidence->variance, index).f);
    return dtype_is_float(evidence->exact.dtype) ? score_threshold(evidence_count(evidence)) * sigma
                                                 : sigma;
}

double error_score(double expected, double captured, double reach)
{
    if (expected == captured || (isnan(expected) && isnan(captured)))
        return 0;
    if (!isfinite(expected) || !isfinite(captured))
        return INFINITY;
    return isfinite(reach) ? SCORE_LIMIT * fabs(captured - expected) / reach : 0;
}

// The golden ratio never falls in step with a tensor's rows.
static int64_t golden_place(int64_t count, int64_t nth)
{
    double turns = (double)nth * 0.6180339887498949;
    return (int64_t)((turns - (double)(int64_t)turns) * (double)count);
}

int64_t spread_index(int64_t count, int64_t most, int64_t nth)
{
    if (count <= most)
        return nth;
    if (count <= MOST_ELEMENTS)
        return golden_place(count, nth);
    // An even sample of a large file would bring every page of it into memory.
    return golden_place(count - WINDOW, nth % WINDOWS) + golden_place(WINDOW, nth);
}

double round_to_digits(double number, int digits)
{
    if (number == 0 || !isfinite(number))
        return number;
    double unit = pow(10, floor(log10(fabs(number))) + 1 - digits);
    return rint(number / unit) * unit;
}
