// Repeats without modules: finds the distance at which the kinds of the nodes recur, and then the
// chains of blocks of that length.
#include "ir/outline/repeats.h"

#include <stdlib.h>

enum {
    FEWEST_SAVED = 16, // less is a coincidence more often than a layer
    CANDIDATES = 8,
    MOST_ODD_BLOCKS = 4, // in a row, between two that match
    MAX_DEPTH = 8
};

typedef struct Search {
    Arena *arena;
    const Likeness *nodes;
    size_t origin;
    uint64_t *totals, *powers; // of the digest of the nodes from `origin`, to give any stretch's
    Repeats *found;
} Search;

typedef struct Sighting {
    uint64_t digest;
    size_t place;
} Sighting;

static uint64_t digest_at(const Search *s, size_t place, size_t length)
{
    const uint64_t *total = s->totals + (place - s->origin);
    return total[length] - total[0] * s->powers[length];
}

static int compare_sightings(const void *left, const void *right)
{
    const Sighting *a = left, *b = right;
    return a->digest != b->digest ? ORDER_OF(a->digest, b->digest) : ORDER_OF(a->place, b->place);
}

// Each run of `length` nodes votes for the distance back to the last one like it.
static void vote(const Search *s, Stretch stretch, size_t length, Sighting *sightings,
                 size_t *votes)
{
    size_t count = 0;
    for (size_t place = stretch.start; place + length <= stretch.end; place++)
        sightings[count++] = (Sighting){digest_at(s, place, length), place};
    qsort(sightings, count, sizeof *sightings, compare_sightings);
    for (size_t i = 1; i < count; i++)
        if (sightings[i].digest == sightings[i - 1].digest)
            votes[sightings[i].place - sightings[i - 1].place]++;
}

// The nodes that lie in a whole block that repeats the one before it.
static size_t repeated_nodes(const Search *s, Stretch stretch, size_t period)
{
    size_t total = 0, streak = 0;
    for (size_t place = stretch.start + period; place < stretch.end; place++) {
        streak = s->nodes[place].kind == s->nodes[place - period].kind ? streak + 1 : 0;
        total += streak == period ? period : streak > period;
    }
    return total;
}

// 0 if none is worth folding.
static size_t best_period(const Search *s, Stretch stretch)
{
    Arena scratch = {0};
    Sighting *sightings = NEW_ARRAY(&scratch, Sighting, stretch_length(stretch));
    size_t *votes = NEW_ARRAY(&scratch, size_t, stretch_length(stretch));
    for (size_t length = 1; length <= 64; length *= 4)
        vote(s, stretch, length, sightings, votes);
    size_t best = 0, most = FEWEST_SAVED - 1;
    for (int i = 0; i < CANDIDATES; i++) {
        size_t period = 0;
        for (size_t distance = 1; 2 * distance <= stretch_length(stretch); distance++)
            period = votes[distance] > votes[period] ? distance : period;
        votes[period] = 0;
        size_t repeated = period ? repeated_nodes(s, stretch, period) : 0;
        best = repeated > most ? period : best;
        most = MAX(most, repeated);
    }
    arena_free(&scratch);
    return best;
}

// The blocks like the first of `stretch`. What lies between two is cut into as many as it has room
// for.
static Repeat chain_at(const Search *s, Stretch stretch, size_t period)
{
    uint64_t wanted = digest_at(s, stretch.start, period);
    VEC(size_t) cuts = {0};
    size_t end = stretch.start;
    for (size_t place = end;
         place + period <= stretch.end && place <= end + MOST_ODD_BLOCKS * period;) {
        if (digest_at(s, place, period) != wanted) {
            place++;
            continue;
        }
        size_t odd_blocks = (place - end + period / 2) / period;
        for (size_t i = 0; i < odd_blocks; i++)
            PUSH(s->arena, cuts, end + i * (place - end) / odd_blocks);
        PUSH(s->arena, cuts, place);
        end = place += period;
    }
    PUSH(s->arena, cuts, end);
    return (Repeat){cuts.items, cuts.count - 1, .typical = 1};
}

static void search(const Search *s, Stretch stretch, int depth)
{
    size_t period =
        depth < MAX_DEPTH && stretch_length(stretch) > FEWEST_SAVED ? best_period(s, stretch) : 0;
    size_t done = stretch.start;
    for (size_t place = stretch.start; period && place + 2 * period <= stretch.end; place++) {
        if (digest_at(s, place, period) != digest_at(s, place + period, period))
            continue;
        Repeat chain = chain_at(s, (Stretch){place, stretch.end}, period);
        if ((chain.count - 1) * period < FEWEST_SAVED)
            continue;
        search(s, (Stretch){done, place}, depth + 1);
        PUSH(s->arena, *s->found, chain);
        done = repeat_stretch(&chain).end;
        place = done - 1;
    }
    if (done > stretch.start)
        search(s, (Stretch){done, stretch.end}, depth + 1);
}

void find_periods(Arena *arena, const Sequence *sequence, Stretch stretch, Repeats *found)
{
    size_t length = stretch_length(stretch);
    Search s = {arena,
                sequence->nodes,
                stretch.start,
                NEW_ARRAY(arena, uint64_t, length + 1),
                NEW_ARRAY(arena, uint64_t, length + 1),
                found};
    s.powers[0] = 1;
    for (size_t i = 0; i < length; i++) {
        s.totals[i + 1] = digest_add(s.totals[i], s.nodes[stretch.start + i].kind);
        s.powers[i + 1] = digest_add(s.powers[i], 0);
    }
    search(&s, stretch, 0);
}
