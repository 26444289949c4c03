// What the model of noise promises of a whole check, and what the check measured of its tail.
#pragma once

#include "judge/check/check.h"

// Zero-initialise one to make it.
typedef struct Tail {
    double false_alarm_chance;  // an upper bound, over all values that have a budget
    int64_t elements;           // of those that are ok
    int64_t beyond[TAIL_MARKS]; // of these, as in a Score
} Tail;

void tail_add(Tail *tail, const CheckReport *report);
