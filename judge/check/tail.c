// Adding up the tail of a check. Each value that noise decides adds its chance of a false alarm.
// Only those that passed add their elements' scores, as a fault says nothing of the noise.
#include "judge/check/tail.h"

#include "runtime/record/threshold.h"

void tail_add(Tail *tail, const CheckReport *report)
{
    EACH (j, report->values) {
        if (j->ruling || !(j->tally.variance_sum > 0)) // no noise decides its verdict
            continue;
        tail->false_alarm_chance += false_alarm_chance(shape_count(&j->expected));
        if (j->verdict != VERDICT_OK)
            continue;
        tail->elements += j->tally.summed;
        for (int mark = 0; mark < TAIL_MARKS; mark++)
            tail->beyond[mark] += j->tally.beyond[mark];
    }
}
