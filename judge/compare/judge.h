// Holds two tensors to a rule.
#pragma once

#include "judge/compare/tolerance.h"

typedef struct Ruling {
    bool passed; // nothing that the rule asks for failed
    Criteria rule;
    Metrics metrics;
    bool failed[TEST_COUNT];
    double figures[TEST_COUNT]; // what each test but TEST_SIMPLE held to its threshold
    bool is_invalid;            // the rule forbids NaN and infinities, and there is one
    // The rest is by TEST_SIMPLE, whether or not the rule asks for it.
    int64_t mismatched;
    Bound reduced; // the statistic of each kind of error, unless that is STAT_ELEMWISE
    // The least of each, to three digits, that passes while the other stays. Infinite if none does.
    Bound needed;
} Ruling;

// The least decimal of three digits that reads back as `x` or more.
double rounded_up(double x);
bool holds_non_finite(const Metrics *metrics);
// Holds two views of real numbers, of one shape, to what was given for `name`. `b` is the
// reference.
Ruling judge_tensors(const Tolerances *tolerances, const char *name, const View *a, const View *b,
                     int threads);
