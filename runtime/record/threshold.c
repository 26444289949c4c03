// The bound of threshold.h, solved for k at a fixed chance for each value.
#include "runtime/record/threshold.h"

#include "runtime/kernels/score.h"

// A large model has thousands of values, and a check of it is to raise a false alarm about once in
// a million runs.
#define CHANCE_PER_VALUE 1e-9

double score_threshold(int64_t elements)
{
    return fmax(SCORE_LIMIT, sqrt(2 * log(2 * fmax((double)elements, 1) / CHANCE_PER_VALUE)));
}

double false_alarm_chance(int64_t elements)
{
    return 2 * (double)elements * exp(-pow(score_threshold(elements), 2) / 2);
}
