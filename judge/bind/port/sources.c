// The capture as the search sees it: a lane of keys for each rank, with the stacks that each key
// begins, and the stretch of each lane that is near the layer at hand.
#include "judge/bind/port/search.h"

#include <inttypes.h>

// Where no key is found the search loses its place, and it must not then try ever more keys.
enum { MOST_AHEAD_FACTOR = 6, MOST_WITHOUT_TURNS = 64, MOST_NUMBERS = 4 };

// A name is its stem and its numbers.
typedef struct Name {
    const char *stem;
    int64_t numbers[MOST_NUMBERS];
} Name;

static Name name_of(Arena *arena, const char *key)
{
    Name name = {0};
    Text stem = {0};
    int count = 0;
    text_add(&stem, "");
    for (const char *c = ranked_key(key).name; *c;) {
        size_t digits = strspn(c, DECIMAL_DIGITS);
        if (digits && count < MOST_NUMBERS)
            name.numbers[count++] = strtoll(c, NULL, 10);
        text_add_char(&stem, *(digits ? "#" : c));
        c += MAX(digits, 1);
    }
    name.stem = text_finish(&stem, arena);
    return name;
}

// "logits", "lm_head:output", "result_output": what engines call their last tensor.
static bool is_named_output(const Claim *claim)
{
    const char *name = ranked_key(claim->key->name).name;
    return !claim->is_input && (claim->is_result || strstr(name, "logits") ||
                                strstr(name, "lm_head") || same(after_last(name, '_'), "output"));
}

static View packed_view(Arena *arena, const View *view)
{
    const View *packed = view_is_packed(view) ? view : &data_copy(arena, view, view->dtype)->view;
    View plain = view_packed(packed->base, packed->dtype, &packed->shape);
    plain.offset = packed->offset;
    return plain;
}

static void join_addends(Arena *arena, Source **pair)
{
    if (!can_be_added(pair[0], pair[1]))
        return;
    const View views[] = {*view_of(pair[0]), *view_of(pair[1])};
    Stack sum = {arena_copy(arena, views, sizeof views), 2, true, shape_count(&views->shape)};
    PUSH(arena, pair[0]->joins, ((Join){JOIN_ADDENDS, sum, pair, 2}));
}

static int by_turn(const void *first, const void *second)
{
    const Source *a = *(Source *const *)first, *b = *(Source *const *)second;
    return a->turn != b->turn ? ORDER_OF(a->turn, b->turn)
                              : compare_naturally(a->claim->key->name, b->claim->key->name);
}

// With no order of execution, the number in a name that ranges furthest is taken for its layer.
static void order_by_layer(Arena *arena, Lane *lane)
{
    typedef struct Range {
        int64_t least[MOST_NUMBERS], most[MOST_NUMBERS];
        size_t count;
    } Range;
    Map ranges = {0};
    EACH (source, lane->sources) {
        Name name = name_of(arena, (*source)->claim->key->name);
        Range *range = map_get_or_new(arena, &ranges, name.stem, sizeof *range);
        for (int i = 0; i < MOST_NUMBERS; i++) {
            range->least[i] =
                range->count ? MIN(range->least[i], name.numbers[i]) : name.numbers[i];
            range->most[i] = MAX(range->most[i], name.numbers[i]);
        }
        range->count++;
    }
    EACH (source, lane->sources) {
        Name name = name_of(arena, (*source)->claim->key->name);
        const Range *range = map_get(&ranges, name.stem);
        int64_t widest = 0;
        (*source)->turn = NO_TURN;
        for (int i = 0; i < MOST_NUMBERS; i++)
            if (range->most[i] - range->least[i] > widest) {
                widest = range->most[i] - range->least[i];
                (*source)->turn = name.numbers[i];
            }
        lane->without_turns += !widest;
    }
    SORT(lane->sources, by_turn);
    lane->without_turns = MIN(lane->without_turns, MOST_WITHOUT_TURNS);
}

static void finish_lane(PortSearch *s, Lane *lane)
{
    if (!s->is_ordered)
        order_by_layer(s->arena, lane);
    lane->first_near = lane->without_turns;
    for (size_t i = 0; i < lane->sources.count; i++) {
        Source **source = &lane->sources.items[i];
        (*source)->position = i;
        (*source)->turn = s->is_ordered ? (int64_t)i : (*source)->turn;
        if (i + 1 < lane->sources.count)
            join_addends(s->arena, source);
    }
}

static bool is_searchable(const Claim *claim)
{
    const Data *data = claim->key->data;
    return !claim->key->way && !claim->key->renamed && data_is_readable(data) &&
           dtype_traits(data->view.dtype).bits >= 8 && shape_count(&data->view.shape);
}

void find_sources(PortSearch *s)
{
    Arena *arena = s->arena;
    Map lanes = {0}, peers = {0}, claims = {0};
    s->is_ordered = s->m->capture->in_execution_order;
    EACH (claim, s->m->claims)
        map_put(arena, &claims, claim->key->name, claim);
    EACH (each, s->m->found.keys) {
        Claim *claim = map_get(&claims, (*each)->name);
        if (!claim || !is_searchable(claim))
            continue;
        const View view = packed_view(arena, &claim->key->data->view);
        RankedKey key = ranked_key(claim->key->name);
        Lane *lane = map_get_or_new_at(arena, &lanes, (uint64_t)key.rank, sizeof *lane);
        if (!lane->sources.count)
            PUSH(arena, s->lanes, lane);
        lane->rank = key.rank;
        Source *source = NEW(arena, Source);
        *source = (Source){claim, lane, .stem = name_of(arena, key.name).stem,
                           .hint = claim->result ? claim->result : claim->home,
                           .is_named_output = is_named_output(claim)};
        PUSH(arena, source->joins, ((Join){.stack = {arena_copy(arena, &view, sizeof view)}}));
        PUSH(arena, lane->sources, source);
        Sources *named = map_get_or_new(
            arena, &peers, arena_format(arena, "%d %d %s", view.dtype, view.shape.rank, key.name),
            sizeof *named);
        PUSH(arena, *named, source);
    }
    EACH (named, peers)
        join_peers(arena, named->value);
    EACH (lane, s->lanes)
        finish_lane(s, *lane);
}

Sources sources_near(const PortSearch *s, Arena *arena)
{
    Sources near = {0};
    bool is_last = s->window.end == s->m->model->graph->nodes.count;
    EACH (each, s->lanes) {
        const Lane *lane = *each;
        size_t count = lane->sources.count, end = lane->first_near + s->keys_ahead,
               limit = MIN(count, lane->first_near + MOST_AHEAD_FACTOR * s->keys_ahead);
        for (size_t i = 0; i < lane->without_turns; i++)
            PUSH(arena, near, lane->sources.items[i]);
        size_t i = lane->first_near;
        for (; i < MIN(end, limit); i++) {
            PUSH(arena, near, lane->sources.items[i]);
            end = lane->sources.items[i]->uses.count ? i + s->keys_ahead : end;
        }
        for (i = MAX(i, count - MIN(count, s->keys_ahead)); is_last && i < count; i++)
            PUSH(arena, near, lane->sources.items[i]);
    }
    return near;
}

// A lane's keys before the first that the layer took are behind. Those between may yet be needed,
// as the order of a capture need not be the graph's.
void leave_sources_behind(PortSearch *s, Stretch done)
{
    EACH (each, s->lanes) {
        Lane *lane = *each;
        size_t limit =
            MIN(lane->sources.count, lane->first_near + MOST_AHEAD_FACTOR * s->keys_ahead);
        for (size_t i = lane->first_near; i < limit; i++) {
            const Placements *uses = &lane->sources.items[i]->uses;
            if (uses->count && stretch_has(done, place_of(s, uses->items[0]->value))) {
                lane->first_near = i;
                break;
            }
        }
    }
}

uint64_t digest_in_any_order(Source *source)
{
    const View *view = view_of(source);
    size_t width = (size_t)dtype_traits(view->dtype).bits / 8;
    const char *at = (const char *)view->base + (size_t)view->offset * width;
    for (int64_t left = source->digest ? 0 : shape_count(&view->shape); left > 0;
         left--, at += width) {
        uint64_t bits = 0;
        memcpy(&bits, at, MIN(width, sizeof bits));
        source->digest += bits * bits * bits + bits;
    }
    return source->digest;
}
