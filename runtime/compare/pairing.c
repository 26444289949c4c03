#include "runtime/compare/compare.h"

#include <stdlib.h>

static void add_unpaired(Comparison *comparison, const char *name, size_t step, bool is_in_a)
{
    PUSH(&comparison->arena, comparison->unpaired, ((Unpaired){name, step, is_in_a}));
    map_put(&comparison->arena, &comparison->names, name, name);
}

typedef struct Match {
    const NamedTensor *a, *b;
} Match;

static int in_reference_order(const void *left, const void *right)
{
    const Match *x = left, *y = right;
    return x->b != y->b ? (x->b > y->b) - (x->b < y->b) : (x->a > y->a) - (x->a < y->a);
}

static void add_pair(Comparison *comparison, Match match, size_t step)
{
    TensorPair pair = {match.a->name, match.b->name, step,
                       match.a->data, match.b->data, PAIR_SKIPPED};
    PUSH(&comparison->arena, comparison->pairs, pair);
    map_put(&comparison->arena, &comparison->names, pair.name, pair.name);
}

static void pair_step(Comparison *comparison, const TensorSet *a, const TensorSet *b, size_t step,
                      const NameMap *names)
{
    Arena scratch = {0};
    Map references = {0}, taken = {0};
    VEC(Match) matches = {0};
    bool are_single = a->tensors.count == 1 && b->tensors.count == 1;
    EACH (tensor, b->tensors)
        map_put(&scratch, &references, tensor->name, tensor);
    EACH (tensor, a->tensors) {
        const NamedTensor *reference =
            are_single ? b->tensors.items
                       : map_get(&references, name_map_apply(&scratch, names, tensor->name));
        if (reference) {
            PUSH(&scratch, matches, ((Match){tensor, reference}));
            map_put(&scratch, &taken, reference->name, reference);
        } else {
            add_unpaired(comparison, tensor->name, step, true);
        }
    }
    if (matches.count && b->in_execution_order && !a->in_execution_order)
        qsort(matches.items, matches.count, sizeof(Match), in_reference_order);
    EACH (match, matches)
        add_pair(comparison, *match, step);
    EACH (tensor, b->tensors)
        if (!map_get(&taken, tensor->name))
            add_unpaired(comparison, tensor->name, step, false);
    arena_free(&scratch);
}

void comparison_pair(Comparison *comparison, const TensorSteps *a, const TensorSteps *b,
                     const NameMap *names)
{
    static const TensorSet NONE = {0};
    comparison->a = a;
    comparison->b = b;
    comparison->step_count = MAX(a->sets.count, b->sets.count);
    for (size_t step = 0; step < comparison->step_count; step++)
        pair_step(comparison, step < a->sets.count ? a->sets.items[step] : &NONE,
                  step < b->sets.count ? b->sets.items[step] : &NONE, step, names);
}
