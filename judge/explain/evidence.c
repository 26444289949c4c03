// Reading the elements of two tensors, all of them or an even sample, for the patterns.
#include "judge/explain/patterns.h"

#include "runtime/record/threshold.h"

enum { WINDOWS = 32, WINDOW = 1 << 14 };
// Out of place. Fewer fall into some other order by chance, as the 1 of a one-hot row does.
enum { FEWEST_FLOATS = 4, FEWEST_INTEGERS = 8 };

PairScan scan_of(const Evidence *evidence)
{
    PairScan scan = {*evidence, evidence->exact.shape, shape_count(&evidence->exact.shape), 1};
    scan.flat.exact = view_coalesced(evidence->exact);
    scan.flat.captured = view_coalesced(evidence->captured);
    if (evidence->variance.base)
        scan.flat.variance = view_coalesced(evidence->variance);
    if (dtype_is_float(evidence->exact.dtype))
        scan.reach_in_sigmas = score_threshold(scan.count);
    return scan;
}

Point scan_at(const PairScan *scan, int64_t index)
{
    const Evidence *flat = &scan->flat;
    double exact = element_of(&flat->exact, index);
    return (Point){exact, element_of(&flat->captured, index),
                   flat->variance.base
                       ? scan->reach_in_sigmas * sqrt(view_get(&flat->variance, index).f)
                       : flat->atol + flat->rtol * fabs(exact)};
}

double point_score(Point p)
{
    if (p.exact == p.captured || (isnan(p.exact) && isnan(p.captured)))
        return 0;
    if (!isfinite(p.exact) || !isfinite(p.captured))
        return INFINITY;
    return isfinite(p.reach) ? SCORE_LIMIT * fabs(p.captured - p.exact) / p.reach : 0;
}

double score_if_from(const PairScan *scan, int64_t index, int64_t source)
{
    Point p = scan_at(scan, source);
    p.captured = element_of(&scan->flat.captured, index);
    p.reach = isfinite(p.reach) ? p.reach : 0;
    return point_score(p);
}

int64_t misplaced_element(const PairScan *scan)
{
    int wanted = dtype_is_float(scan->flat.captured.dtype) ? FEWEST_FLOATS : FEWEST_INTEGERS;
    for (int64_t i = 0; i < scan->count; i++)
        if (point_score(scan_at(scan, i)) > SCORE_LIMIT && !--wanted)
            return i;
    return -1;
}

// A tolerance says nothing of how large errors should be.
bool scan_is_healthy(const PairScan *scan, double squares, int64_t count)
{
    return !scan->flat.variance.base || squares <= HEALTHY_SCORE * HEALTHY_SCORE * (double)count;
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
    if (count <= MOST_SCANNED)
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
