// The score above which a value is a finding, and the chance that a healthy one gets there.
//
// An error that is a sum of independent, bounded roundings lies beyond k standard deviations with a
// chance of at most 2·exp(-k²/2). So some one of N elements does with at most N times that, however
// the elements depend on one another. A value's threshold depends on its own N alone, so that it is
// judged alike in a model and in a case that was cut out of it.
#pragma once

#include <stdint.h>

// Never less than SCORE_LIMIT, which is how far the noise rules take an error to reach.
double score_threshold(int64_t elements);
// That a healthy value scores above its threshold, if its noise is as its budget has it.
double false_alarm_chance(int64_t elements);
