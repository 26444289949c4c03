// How A is laid out, as far as its numbers show: in a few lines of the report, and in full as a
// map.
#include "judge/bind/origins.h"
#include "report/compare_report.h"
#include "report/layout.h"

static const char *target_of(Arena *arena, const TensorPair *pair)
{
    return arena_format(arena, "%s%s", pair->reference_name, pair->part);
}

// Those of one tensor together, and each as the first step that has the tensor pairs it.
static KeyTargets targets_of(Arena *arena, const Comparison *comparison, Basis least)
{
    typedef VEC(const TensorPair *) Pairs;
    Map by_tensor = {0}, seen = {0};
    EACH (pair, comparison->pairs) {
        if (pair->basis < least || pair->basis == BASIS_NEAR || is_undisturbed(pair->name))
            continue;
        Pairs *own = map_get_or_new(arena, &by_tensor, key_first_read(pair->key), sizeof *own);
        if ((!own->count || own->items[0]->step == pair->step) &&
            !map_put(arena, &seen, pair->key->name, pair))
            PUSH(arena, *own, pair);
    }
    KeyTargets all = {0};
    EACH (entry, by_tensor)
        EACH (pair, *(const Pairs *)entry->value) {
            const KeyTarget laid = {(*pair)->key, target_of(arena, *pair)};
            PUSH(arena, all, laid);
        }
    return all;
}

void put_layout_of_comparison(Text *out, const Comparison *comparison)
{
    Arena scratch = {0};
    const KeyTargets all = targets_of(&scratch, comparison, BASIS_NUMBERS);
    if (all.count) {
        put_line(
            out, LAYOUT_START
            "the numbers show which tensors of A are which of B; --save-map FILE writes that down");
        put_arrangements(out, LAYOUT_INDENT, all);
        if (comparison->a->sets.items[0]->holds_weights ||
            comparison->b->sets.items[0]->holds_weights)
            put_line(out, LAYOUT_INDENT "whether the engine expects this layout is not checked");
    }
    arena_free(&scratch);
}

void add_layout_of_comparison(cJSON *parent, const Comparison *comparison)
{
    Arena scratch = {0};
    add_arrangements(parent, targets_of(&scratch, comparison, BASIS_NUMBERS));
    arena_free(&scratch);
}

// A rule is taken at its word, so a pair that is only near gets none.
void put_map_of_comparison(Text *out, const Comparison *comparison)
{
    Arena scratch = {0};
    KeyTargets all = targets_of(&scratch, comparison, BASIS_MAP);
    Map tensors = {0}, ruled = {0}, listed = {0};
    Text open = {0};
    EACH (set, comparison->a->sets)
        EACH (tensor, (*set)->tensors)
            map_put(&scratch, &tensors, tensor->name, tensor);
    EACH (laid, all)
        map_put(&scratch, &ruled, key_first_read(laid->key), laid->key);
    EACH (pair, comparison->pairs)
        if (pair->basis == BASIS_NEAR && !map_put(&scratch, &listed, pair->key->name, pair))
            put_line(&open, "# %s -> %s", pair->key->name, target_of(&scratch, pair));
    EACH (name, comparison->namesakes)
        if (!map_get(&ruled, name->key)) {
            const KeyTarget own = {arena_copy(&scratch, &(Key){name->key}, sizeof(Key)),
                                   target_of_way(&scratch, WAY_OWN)};
            PUSH(&scratch, all, own);
        }
    put_line(out, "# Which tensors are which of %s, for `irlens compare --map`.",
             comparison->b->path);
    put_folded_map(out, fold_targets(&scratch, all, &tensors), "These are only near each other.",
                   &open);
    arena_free(&scratch);
}
