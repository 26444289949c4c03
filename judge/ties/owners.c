// Finding the choices that each element hangs on. What is computed from an unknown element has no
// budget, so the noise rules trace that through any operator.
#include "judge/ties/searcher.h"

bool has_one_owner_at_most(const Searcher *s, int64_t i)
{
    EACH (site, s->attempts.sites)
        if (!site->owners || site->owners[i] == MANY_OWNERS)
            return false;
    return true;
}

static bool may_own_a_misfit(const Searcher *s, const int32_t *owners)
{
    for (int64_t i = 0; i < s->count; i++)
        if (!s->elements[i].fits_own && owners[i] != MANY_OWNERS)
            return true;
    return false;
}

// Half of the choices are made unknown, by one bit of their number, and then the other half. An
// element that is unknown once has that bit of its owner's number. One that is both times has many.
static void find_owners(Searcher *s, TieSite *site)
{
    site->owners = NULL;
    int bits = 1;
    while ((size_t)1 << bits < site->count)
        bits++;
    int32_t *owners = NEW_ARRAY(s->attempts.arena, int32_t, (size_t)s->count + 1);
    bool *in_first = NEW_ARRAY(s->attempts.arena, bool, (size_t)s->count + 1);
    for (int bit = 0; bit < bits; bit++) {
        TiePlan plan = {ANSWER_UNKNOWN, ANSWER_UNKNOWN, .only = site, .bit = bit};
        attempt(&s->attempts, plan);
        for (int64_t i = 0; i < s->count; i++)
            in_first[i] = !is_decided_at(s, i);
        plan.set = 1;
        attempt(&s->attempts, plan);
        for (int64_t i = 0; i < s->count; i++)
            if (owners[i] >= 0 && in_first[i] == !is_decided_at(s, i))
                owners[i] = in_first[i] ? MANY_OWNERS : NO_OWNER;
            else if (owners[i] >= 0)
                owners[i] |= in_first[i] ? 0 : 1 << bit;
        if (!may_own_a_misfit(s, owners))
            return;
    }
    site->owners = owners;
}

bool find_all_owners(Searcher *s)
{
    double attempts = 0;
    EACH (site, s->attempts.sites)
        attempts += 2 * log2((double)site->count);
    if (!can_afford(s, attempts))
        return false;
    EACH (site, s->attempts.sites) {
        find_owners(s, site);
        if (!site->owners)
            return false;
    }
    return true;
}

bool guess_owners_in_place(Searcher *s)
{
    TieSite *site = s->attempts.sites.items;
    if (s->attempts.sites.count > 1 || site->places != s->count)
        return false;
    site->owners = NEW_ARRAY(s->attempts.arena, int32_t, (size_t)s->count);
    for (int64_t i = 0; i < s->count; i++)
        site->owners[i] = NO_OWNER;
    for (size_t i = 0; i < site->count; i++)
        site->owners[site->choices[i].place] = (int32_t)i;
    return true;
}
