// Which changes matter most, when there is no room for all.
#include "report/diff_report.h"

typedef struct Choice {
    size_t place, repeats;
    int rank;
    bool crowds_out;
} Choice;

// First the odd one out, then what a caller would notice, then what changes numbers for certain,
// and then what may not.
static int rank_of(const Change *change)
{
    if (change->usual)
        return -1;
    switch (change->kind) {
    case CHANGE_DIALECT:
    case CHANGE_INPUT:
    case CHANGE_OUTPUT: return 0;
    case CHANGE_ADDED:
    case CHANGE_REMOVED: return change->a.nodes.count + change->b.nodes.count ? 2 : 3;
    case CHANGE_REWRITE: return 2;
    default: return 1;
    }
}

// Within a rank, what happened once is likelier to be a mistake than what happened in each layer.
// A repeat comes after every change that is the first of its kind.
static int by_relevance(const void *left, const void *right)
{
    const Choice *a = left, *b = right;
    if (a->crowds_out != b->crowds_out)
        return a->crowds_out ? 1 : -1;
    if (!a->repeats != !b->repeats)
        return a->repeats ? -1 : 1;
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
    for (size_t i = 0; i < count; i++)
        choices[i] = (Choice){i, diff->changes.items[i].repeats, rank_of(&diff->changes.items[i]),
                              costs[i] > room - room / 4};
    sort_items(choices, count, sizeof *choices, by_relevance);
    for (size_t i = 0; i < count; i++)
        levels[choices[i].place] = i + 1;
    return levels;
}
