// Holding an attempt against the observed elements, and keeping those that fit.
#include "judge/ties/searcher.h"

bool can_afford(const Searcher *s, double attempts)
{
    return attempts <= FEWEST_ATTEMPTS || attempts * s->attempts.cost <= WORK_OF_A_STAGE;
}

bool is_decided_at(const Searcher *s, int64_t i)
{
    return s->attempts.is_comparable && is_finite(view_get(&s->attempts.variance, i).f);
}

bool fits_place(const Searcher *s, int64_t i, int64_t place)
{
    const Attempts *a = &s->attempts;
    // Scoring one element takes only the dtypes from this, and whole views would be slow to copy.
    ScoreArgs args;
    args.exact.dtype = a->exact.dtype;
    args.captured.dtype = s->observed->dtype;
    args.discrete = !s->is_float;
    Score score = {.threshold = s->threshold};
    score_element(&score, &args, i, view_get(&a->exact, i), view_get(&a->variance, i).f,
                  view_get(s->observed, place));
    return !score.failed;
}

bool fits_at(const Searcher *s, int64_t i)
{
    return fits_place(s, i, i);
}

void keep_element(Searcher *s, int64_t i)
{
    s->exact[i] = view_get(&s->attempts.exact, i);
    s->variance[i] = view_get(&s->attempts.variance, i);
}

bool all_fit(const Searcher *s)
{
    for (int64_t i = 0; i < s->count; i++)
        if (!s->elements[i].fits)
            return false;
    return true;
}

bool has_moved_at(const Searcher *s, int64_t i)
{
    if (!is_finite(s->variance[i].f))
        return false;
    if (!is_decided_at(s, i))
        return true;
    Cell now = view_get(&s->attempts.exact, i), was = s->exact[i];
    return (now.u != was.u && !(s->is_float && pow(now.f - was.f, 2) <= s->variance[i].f));
}

void note_attempt(Searcher *s, bool is_allowed)
{
    for (int64_t i = 0; i < s->count; i++) {
        Element *element = &s->elements[i];
        bool is_comparable = s->attempts.is_comparable, fits = is_comparable && fits_at(s, i);
        element->has_moved |= is_allowed && (!is_comparable || has_moved_at(s, i));
        if (fits && !element->fits && (is_allowed || !element->has_fit))
            keep_element(s, i);
        element->has_fit |= fits;
        element->fits |= fits && is_allowed;
    }
}

bool try_orders(Searcher *s, Answering orders, int64_t number)
{
    for (int64_t i = 0; i < s->count && s->has_orders; i++)
        s->elements[i].fits = false;
    const Answering steps[] = {orders == ANSWER_OBSERVED ? orders : ANSWER_OWN, ANSWER_MIRRORED};
    for (int i = 0; i < 1 + s->has_steps; i++) {
        if (!s->has_orders && steps[i] == ANSWER_OWN)
            continue;
        attempt(&s->attempts, (TiePlan){orders, steps[i], number});
        note_attempt(s, true);
        if (s->attempts.is_comparable && all_fit(s))
            return true;
    }
    return false;
}
