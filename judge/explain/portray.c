// A finding's errors can be drawn only while the walk still holds the exact value.
#include "judge/explain/explain.h"

enum { MOST_ELEMENTS = 1 << 27 }; // a gigabyte of exact values

void portray_finding(Checker *c, Judgement *j)
{
    if (!verdict_is_finding(j->verdict) || !c->options.portraits ||
        shape_count(&j->expected) > MOST_ELEMENTS)
        return;
    c->options.portraits--;
    Trial trial;
    View exact;
    trial_begin(&trial, c, &c->walk, j->value);
    if (trial_fetch(&trial, &exact))
        j->portrait = portrait_of(&c->report->arena, &standing_of(c, j->value)->captured->view,
                                  &exact, backend_host(c->walk.backend)->threads);
    trial_end(&trial, c, NULL);
}
