// The end of a check, after each step has been judged by itself.
#include "judge/check/series.h"
#include "judge/check/walk.h"

// A renamed key that only its elements could pair, or that has no value, owes nothing to its rule,
// unless the rule says just that.
static bool owes_to_rule(Arena *arena, const Key *key)
{
    Way way = key->way;
    return way == WAY_FUSED || way == WAY_DEAD ? same(key->renamed, target_of_way(arena, way))
           : way == WAY_BOUND                  ? key->rule != NULL
                              : way != WAY_NONE && way != WAY_CONTENT && way != WAY_UNDISTURBED;
}

static void omit_unused_rules(const NameMap *map, CheckReport *reports, size_t count)
{
    Arena scratch = {0};
    Map paired = {0};
    for (size_t step = 0; step < count; step++)
        EACH (key, reports[step].matching.keys)
            if (owes_to_rule(&scratch, *key))
                map_put(&scratch, &paired, (*key)->rule ? (*key)->rule->from : (*key)->name, *key);
    name_map_omit_unused(&reports->arena, map, &paired, &reports->omissions);
    arena_free(&scratch);
}

bool check_series(const Model *model, const TensorSteps *steps, CheckOptions options,
                  CheckReport *reports, Error *error)
{
    CheckReport *first = &reports[0];
    omit_all(&first->arena, &first->omissions, &steps->omissions);
    if (options.map)
        omit_unused_rules(options.map, reports, steps->sets.count);
    return check_carried_inputs(model, steps, reports, error);
}
