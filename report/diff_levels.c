// Which changes matter most, when there is no room for all.
#include "report/diff_report.h"

// The order in which changes get room, unless one is too large.
typedef enum Tier {
    TIER_ODD,     // it is unlike what happened in the other layers
    TIER_CALLER,  // a caller would notice
    TIER_FIRST,   // it happened once, or is the first with its title
    TIER_VARIANT, // an earlier one has its title, with other shapes, say
    TIER_REPEAT
} Tier;

typedef struct Choice {
    size_t place, repeats;
    Tier tier;
    int rank;
    bool crowds_out;
} Choice;

enum { RANK_CERTAIN, RANK_POSSIBLE, RANK_IDLE };

// Within a tier, what changes numbers for certain goes before what may not.
static int rank_of(const Change *change)
{
    if (change->kind != CHANGE_ADDED && change->kind != CHANGE_REMOVED &&
        change->kind != CHANGE_REWRITE)
        return RANK_CERTAIN;
    return change->a.nodes.count + change->b.nodes.count ? RANK_POSSIBLE : RANK_IDLE;
}

static Tier tier_of(const Change *change)
{
    if (!change->repeats)
        return TIER_REPEAT;
    if (change->usual)
        return TIER_ODD;
    if (change->kind == CHANGE_DIALECT || change->kind == CHANGE_INPUT ||
        change->kind == CHANGE_OUTPUT)
        return TIER_CALLER;
    return change->repeats == 1 || change->first == change->first_of_gist ? TIER_FIRST
                                                                          : TIER_VARIANT;
}

// What happened once is likelier to be a mistake than what happened in each layer.
static int by_relevance(const void *left, const void *right)
{
    const Choice *a = left, *b = right;
    if (a->crowds_out != b->crowds_out)
        return a->crowds_out ? 1 : -1;
    if (a->tier != b->tier)
        return ORDER_OF(a->tier, b->tier);
    if (a->rank != b->rank)
        return a->rank - b->rank;
    return a->repeats != b->repeats ? ORDER_OF(a->repeats, b->repeats)
                                    : ORDER_OF(a->place, b->place);
}

// A report shows a level only with all those below it. So a change that would take nearly all the
// room, of which a report's own lines need about a quarter, goes after the others.
size_t *levels_of_changes(Arena *arena, const GraphDiff *diff, const int64_t *costs, int64_t room)
{
    size_t count = diff->changes.count;
    Choice *choices = NEW_ARRAY(arena, Choice, count);
    size_t *levels = NEW_ARRAY(arena, size_t, count);
    for (size_t i = 0; i < count; i++) {
        const Change *change = &diff->changes.items[i];
        choices[i] = (Choice){i, change->repeats, tier_of(change), rank_of(change),
                              costs[i] > room - room / 4};
    }
    sort_items(choices, count, sizeof *choices, by_relevance);
    for (size_t i = 0; i < count; i++)
        levels[choices[i].place] = i + 1;
    return levels;
}
