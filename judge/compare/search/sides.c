// One side's tensors as the search sees them: in order, in families that have a member in each
// layer, and with the stacks that each begins.
#include "judge/compare/search/search.h"

#include "ir/diff/digest.h"
#include "judge/compare/sketch.h"

#include <inttypes.h>

// Fewer elements could be close by chance.
enum { FEWEST_ELEMENTS = 4, MOST_NUMBERS = 4 };

// How the numbers vary among the names that differ in nothing else.
typedef struct Stem {
    int64_t least[MOST_NUMBERS], most[MOST_NUMBERS], last[MOST_NUMBERS];
    bool repeats[MOST_NUMBERS], falls[MOST_NUMBERS];
    int64_t count;
} Stem;

// The name with `marks[i]` for its i-th number, unless that is 0.
static const char *with_marks(Arena *arena, const Item *item, const char *marks, int64_t *numbers)
{
    Text text = {0};
    int count = 0;
    text_add(&text, "");
    for (const char *c = ranked_key(item->tensor->name).name; *c;) {
        size_t digits = strspn(c, DECIMAL_DIGITS), length = MAX(digits, 1);
        const char *mark = digits && count < MOST_NUMBERS ? &marks[count] : "";
        if (digits && count < MOST_NUMBERS)
            numbers[count++] = MIN(strtoll(c, NULL, 10), INT32_MAX);
        text_add_bytes(&text, *mark ? mark : c, *mark ? 1 : length);
        c += length;
    }
    return text_finish(&text, arena);
}

// A number may only count the keys, as the first in "0031_norm-0" does. Of the others the layer is
// one that never falls in the order of execution, as an expert's does, and then the widest.
static void name_family(Arena *arena, Item *item, const Stem *stem, Map *seen)
{
    char marks[MOST_NUMBERS] = {0};
    int64_t numbers[MOST_NUMBERS] = {0}, best = 0;
    int layer = NO_LAYER;
    for (int i = MOST_NUMBERS; i-- > 0;) {
        int64_t range = stem->most[i] - stem->least[i],
                merit = range + (stem->falls[i] ? 0 : INT32_MAX);
        if (layer != NO_LAYER && range >= stem->count && !stem->repeats[i]) {
            marks[i] = '#';
        } else if (range && merit >= best) {
            layer = i;
            best = merit;
        }
    }
    if (layer != NO_LAYER)
        marks[layer] = '*';
    const char *name = with_marks(arena, item, marks, numbers);
    item->layer = layer == NO_LAYER ? NO_LAYER : numbers[layer];
    size_t *earlier = map_get_or_new(
        arena, seen, arena_format(arena, "%d %" PRId64 " %s", item->rank, item->layer, name),
        sizeof *earlier);
    item->family = arena_format(arena, "%zu %s", (*earlier)++, name);
}

static void name_families(Arena *arena, const Lineup *side)
{
    Map stems = {0}, names = {0}, seen = {0};
    Stem **stem_of = NEW_ARRAY(arena, Stem *, side->items.count);
    EACH (item, side->items) {
        int64_t numbers[MOST_NUMBERS] = {0};
        Stem *stem = stem_of[(*item)->place] =
            map_get_or_new(arena, &stems, with_marks(arena, *item, "####", numbers), sizeof *stem);
        if (map_put(arena, &names, ranked_key((*item)->tensor->name).name, *item))
            continue;
        for (int i = 0; i < MOST_NUMBERS; i++) {
            stem->repeats[i] |= stem->count && stem->last[i] == numbers[i];
            stem->falls[i] |= side->is_ordered && numbers[i] < stem->last[i];
            stem->least[i] = stem->count ? MIN(stem->least[i], numbers[i]) : numbers[i];
            stem->most[i] = MAX(stem->most[i], stem->last[i] = numbers[i]);
        }
        stem->count++;
    }
    EACH (item, side->items)
        name_family(arena, *item, stem_of[(*item)->place], &seen);
}

static int in_order(const void *first, const void *second)
{
    const Item *a = *(Item *const *)first, *b = *(Item *const *)second;
    return a->rank != b->rank   ? ORDER_OF(a->rank, b->rank)
           : a->turn != b->turn ? ORDER_OF(a->turn, b->turn)
                                : ORDER_OF(a->place, b->place);
}

static void add_item(Arena *arena, Lineup *side, const NamedTensor *tensor)
{
    const View *stored = &tensor->data->view;
    if (is_undisturbed(tensor->name) || !data_is_readable(tensor->data) ||
        dtype_traits(stored->dtype).bits < 8 || shape_count(&stored->shape) < FEWEST_ELEMENTS)
        return;
    const View *packed =
        view_is_packed(stored) ? stored : &data_copy(arena, stored, stored->dtype)->view;
    View view = view_packed(packed->base, packed->dtype, &packed->shape);
    view.offset = packed->offset;
    Item *item = NEW(arena, Item);
    *item = (Item){tensor,
                   ranked_key(tensor->name).rank,
                   side->items.count,
                   .wanted = wanted_of(&view),
                   .type = view.dtype,
                   .original = item};
    for (int axis = 0; axis < view.shape.rank; axis++)
        item->type = digest_mix(item->type, (uint64_t)view.shape.dims[axis]);
    PUSH(arena, side->items, item);
}

// A model's first output, or else the last of what engines call "logits" or "result_output".
static Item *result_of(const Lineup *side)
{
    Item *last = NULL;
    EACH (item, side->items) {
        const char *name = ranked_key((*item)->tensor->name).name;
        if ((*item)->layer != NO_LAYER ||
            (*item)->rank != side->items.items[side->items.count - 1]->rank ||
            !dtype_is_float((*item)->wanted.view.dtype))
            continue;
        if (starts_with(name, ":output"))
            return *item;
        bool ends_it =
            side->is_ordered ? (*item)->place + 1 == side->items.count : !strchr(name, '_');
        last = strstr(name, "logits") || (ends_it && same(after_last(name, '_'), "output")) ? *item
                                                                                            : last;
    }
    return last;
}

static const char *key_in_layer(Arena *arena, const Item *like, int64_t layer)
{
    return arena_format(arena, "%d %" PRId64 " %s", like->rank, layer, like->family);
}

Lineup lineup_of(Arena *arena, const TensorSet *set)
{
    Lineup side = {.is_ordered = set->in_execution_order};
    EACH (tensor, set->tensors)
        add_item(arena, &side, tensor);
    name_families(arena, &side);
    EACH (item, side.items)
        (*item)->turn = side.is_ordered ? 0 : (size_t)((*item)->layer - NO_LAYER);
    SORT(side.items, in_order);
    for (size_t i = 0; i < side.items.count; i++) {
        Item *item = side.items.items[i], *before = i ? side.items.items[i - 1] : NULL;
        item->place = i;
        item->turn = before && before->rank == item->rank ? before->turn + 1 : 0;
        Items *family = map_get_or_new(arena, &side.families, item->family, sizeof *family);
        PUSH(arena, *family, item);
        map_put(arena, &side.by_layer, key_in_layer(arena, item, item->layer), item);
    }
    side.result = result_of(&side);
    return side;
}

Item *item_in_layer(const Lineup *side, const Item *like, int64_t layer)
{
    Arena scratch = {0};
    Item *item = map_get(&side->by_layer, key_in_layer(&scratch, like, layer));
    arena_free(&scratch);
    return item;
}

static void join(Arena *arena, Item **members, size_t count, Union joining)
{
    View *views = NEW_ARRAY(arena, View, count);
    for (size_t i = 0; i < count; i++)
        views[i] = members[i]->wanted.view;
    if (joining != UNION_RANKS &&
        (count < 2 || members[0]->type != members[1]->type || !dtype_is_float(views->dtype)))
        return;
    for (size_t i = 0; i < (joining == UNION_RANKS ? count : 1); i++) {
        members[i]->stacks[joining] = (Stack){views + i, (int)(count - i), joining != UNION_RANKS,
                                              shape_count(&views->shape)};
        members[i]->members[joining] = members + i;
        members[i]->earlier_peers += (int)i;
    }
}

void join_stacks(Arena *arena, Lineup *side)
{
    Map peers = {0};
    EACH (item, side->items) {
        const char *name = ranked_key((*item)->tensor->name).name;
        Items *named = map_get_or_new(arena, &peers,
                                      arena_format(arena, "%" PRIx64 " %s", (*item)->type, name),
                                      sizeof *named);
        PUSH(arena, *named, *item);
        if ((*item)->turn)
            join(arena, item - 1, 2, UNION_ADDENDS);
    }
    EACH (entry, peers) {
        const Items *named = entry->value;
        join(arena, named->items, named->count, UNION_RANKS);
        join(arena, named->items, named->count, UNION_SUM);
    }
}

// A module returns what its last child did, and the next one may pass that on.
void find_originals(Arena *arena, Lineup *side)
{
    Map by_sample = {0};
    EACH (each, side->items) {
        Item *item = *each;
        uint64_t digest = item->type;
        const Sketch sketch = sketch_of(&item->wanted.view);
        for (size_t i = 0; i < SKETCH_SIZE; i++) {
            uint64_t bits;
            memcpy(&bits, &sketch.samples[i], sizeof bits);
            digest = digest_mix(digest, bits);
        }
        Item **first = map_get_or_new_at(arena, &by_sample, digest, sizeof *first);
        if (item->is_named || item->wanted.is_blank)
            continue;
        if (*first && data_equal((*first)->tensor->data, item->tensor->data))
            item->original = *first;
        else
            *first = item;
    }
}
