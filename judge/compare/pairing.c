// Pairs the tensors of two sets, step by step and by their names.
#include "ir/tensorio/capture_keys.h"
#include "judge/compare/compare.h"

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
    return x->b != y->b ? ORDER_OF(x->b, y->b) : ORDER_OF(x->a, y->a);
}

static void add_pair(Comparison *comparison, Match match, size_t step)
{
    TensorPair pair = {match.a->name, match.b->name, step,
                       match.a->data, match.b->data, PAIR_SKIPPED};
    PUSH(&comparison->arena, comparison->pairs, pair);
    map_put(&comparison->arena, &comparison->names, pair.name, pair.name);
}

// A tensor that goes by its file's name may have another inside the file, to fall back on.
static bool has_spare_key(const NamedTensor *tensor, const TensorSet *set)
{
    return tensor->data->key && !tensor_set_find(set, tensor->data->key);
}

// The user's map, and the names of A that have found what it makes of them.
typedef struct Renaming {
    Arena arena;
    const NameMap *map;
    Map paired;
} Renaming;

// Where a capture has no undisturbed value, that run gave the same as the recorded one.
static const NamedTensor *reference_for(Renaming *r, const Map *references, const char *name)
{
    const char *renamed = name_map_apply(&r->arena, r->map, recorded_key(name));
    const NamedTensor *reference = map_get(references, renamed), *undisturbed = NULL;
    if (reference)
        map_put(&r->arena, &r->paired, recorded_key(name), reference);
    if (is_undisturbed(name))
        undisturbed =
            map_get(references, arena_format(&r->arena, "%.*s%s", (int)(recorded_key(name) - name),
                                             name, renamed));
    return undisturbed ? undisturbed : reference;
}

static void pair_step(Comparison *comparison, const TensorSet *a, const TensorSet *b, size_t step,
                      Renaming *renaming)
{
    Arena scratch = {0};
    Map references = {0}, taken = {0};
    VEC(Match) matches = {0};
    bool are_single = a->tensors.count == 1 && b->tensors.count == 1;
    EACH (tensor, b->tensors)
        map_put(&scratch, &references, tensor->name, tensor);
    EACH (tensor, b->tensors)
        if (has_spare_key(tensor, b) && !tensor_set_find(a, tensor->name))
            map_put(&scratch, &references, tensor->data->key, tensor);
    EACH (tensor, a->tensors) {
        const NamedTensor *reference = reference_for(renaming, &references, tensor->name);
        if (!reference && has_spare_key(tensor, a))
            reference = reference_for(renaming, &references, tensor->data->key);
        reference = are_single ? b->tensors.items : reference;
        if (reference) {
            PUSH(&scratch, matches, ((Match){tensor, reference}));
            map_put(&scratch, &taken, reference->name, tensor);
        } else {
            add_unpaired(comparison, tensor->name, step, true);
        }
    }
    if (b->in_execution_order && !a->in_execution_order)
        SORT(matches, in_reference_order);
    EACH (match, matches)
        add_pair(comparison, *match, step);
    EACH (tensor, b->tensors) {
        if (map_get(&taken, tensor->name))
            continue;
        const NamedTensor *recorded = map_get(&taken, recorded_key(tensor->name));
        if (recorded)
            add_pair(comparison, (Match){recorded, tensor}, step);
        else
            add_unpaired(comparison, tensor->name, step, false);
    }
    arena_free(&scratch);
}

// The number of the step at `place`. A lone step without one goes with the other side's first.
static int64_t number_at(const TensorSteps *steps, size_t place, const TensorSteps *other)
{
    if (place == steps->sets.count)
        return INT64_MAX;
    bool has_none = !steps->is_series && steps->sets.count == 1;
    return (has_none ? other : steps)->sets.items[place]->step;
}

void comparison_pair(Comparison *comparison, const TensorSteps *a, const TensorSteps *b,
                     const NameMap *names)
{
    static const TensorSet NONE = {0};
    Renaming renaming = {.map = names};
    comparison->a = a;
    comparison->b = b;
    tensor_steps_list_omissions(a, &comparison->arena, &comparison->omissions);
    if (!same(a->path, b->path))
        tensor_steps_list_omissions(b, &comparison->arena, &comparison->omissions);
    for (size_t i = 0, j = 0; i < a->sets.count || j < b->sets.count;) {
        int64_t in_a = number_at(a, i, b), in_b = number_at(b, j, a), number = MIN(in_a, in_b);
        pair_step(comparison, in_a == number ? a->sets.items[i++] : &NONE,
                  in_b == number ? b->sets.items[j++] : &NONE, comparison->steps.count, &renaming);
        PUSH(&comparison->arena, comparison->steps, number);
    }
    name_map_omit_unused(&comparison->arena, names, &renaming.paired, &comparison->omissions);
    arena_free(&renaming.arena);
}
