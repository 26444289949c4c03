// What a value's elements lie in whatever the inputs, so that a trial gives it none that it cannot
// have. A rewrite may rely on that, as by dropping the Relu of a sigmoid.
#pragma once

#include "ir/graph.h"

typedef struct Interval {
    double lowest, highest;
} Interval;

Interval value_interval(const Value *value);
// Of its elements other than NaN. With none, the lowest is above the highest.
Interval view_interval(const View *view);
