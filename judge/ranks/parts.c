// Shards on the meta device that were made anew, so that no recipe says which part each one is. If
// their shapes make up the whole graph's weight of that name, they are assumed to be its parts in
// the order of the ranks. A layout may be another, so a difference under that assumption is a
// finding only where its cause was confirmed, or does not lie in the elements.
#include "ir/recipe.h"
#include "judge/equiv/pairing.h"
#include "judge/ranks/joining.h"

static bool is_made_anew(Arena *arena, const Value *part)
{
    return part->data->is_meta &&
           same(part->data->recipe,
                recipe_of_original(arena, name_without_rank(part->label), &part->data->view.shape));
}

void joiner_assume_parts(Joiner *j, const Model *before)
{
    Arena *arena = &j->model->arena;
    Map by_label = {0};
    EACH (part, j->model->graph->weights)
        if (is_made_anew(arena, *part)) {
            Values *parts =
                map_get_or_new(arena, &by_label, name_without_rank((*part)->label), sizeof *parts);
            PUSH(arena, *parts, *part);
        }
    EACH (whole, before->graph->weights) {
        const Values *parts = map_get(&by_label, (*whole)->label);
        int axis = parts && (*whole)->data->is_meta ? axis_of_parts(*parts, *whole) : -1;
        if (axis < 0)
            continue;
        j->assumed_weights++;
        const char *opening = arena_format(arena, "%s[", weight_recipe(arena, *whole));
        for (int i = 0; i < axis; i++)
            opening = arena_format(arena, "%s:, ", opening);
        long long start = 0;
        EACH (part, *parts) {
            long long end = start + (*part)->type.shape.dims[axis];
            (*part)->data->recipe = arena_format(arena, "%s%lld:%lld]", opening, start, end);
            start = end;
        }
    }
}

void ranks_qualify(const JoinedPair *pair, Equivalence *result)
{
    result->setting = pair->setting;
    const Region *first = equivalence_first_finding(result);
    if (!first || !pair->assumes_parts || first->judgement.reason ||
        first->judgement.cause.kind == CAUSE_SHARDING)
        return;
    EACH (region, result->regions)
        if (verdict_is_finding(region->judgement.verdict)) {
            result->counts[region->judgement.verdict]--;
            result->counts[VERDICT_UNCHECKED]++;
            region->judgement = left_unchecked(
                region->judgement, "it differs if the ranks have the weights' parts in order, and "
                                   "nothing recorded which parts they have");
        }
}
