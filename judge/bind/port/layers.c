// The walk of the search over the graph's layers, and the rules that it carries between them.
//
// A rule says that a value is some key, in some layout. In the next layer it holds for the value in
// the same place and the key one period on, provided that both have the same shapes and the key has
// a like name. So a key that is faulty in one layer is placed by its rule in the others.
#include "ir/outline/repeats.h"
#include "judge/bind/port/search.h"

enum {
    LONGEST_BLOCK = 1024, // nodes, whose values are all held at once
    FEWEST_NODES_AHEAD = 64,
    FEWEST_KEYS_AHEAD = 40,
    SPARE_TRIALS = 200, // that may fail in all, so that a stranger's capture ends soon
    MOST_ROUNDS = 64    // in one layer, each of which places or refuses a key
};

typedef struct Block {
    Stretch nodes;
    const Repeat *repeat; // may be NULL
    bool was_searched;
} Block;

typedef struct Layers {
    PortSearch *s;
    Sequence sequence;
    VEC(Block) blocks;
} Layers;

static void add_stretch(Layers *l, size_t start, size_t end)
{
    for (; start < end; start += LONGEST_BLOCK)
        PUSH(l->s->arena, l->blocks, ((Block){{start, MIN(end, start + LONGEST_BLOCK)}}));
}

static void find_blocks(Layers *l)
{
    const Model *model = l->s->m->model;
    size_t count = model->graph->nodes.count, done = 0;
    l->sequence = sequence_of(l->s->arena, model);
    Repeats repeats = find_repeats(l->s->arena, &l->sequence, (Stretch){0, count}, "");
    EACH (repeat, repeats) {
        if (stretch_length(repeat_block(repeat, repeat->typical)) > LONGEST_BLOCK)
            continue;
        add_stretch(l, done, repeat->cuts[0]);
        for (size_t block = 0; block < repeat->count; block++)
            PUSH(l->s->arena, l->blocks, ((Block){repeat_block(repeat, block), repeat}));
        done = repeat_stretch(repeat).end;
    }
    add_stretch(l, done, count);
}

// ---- Rules

// A placement of one block, and the value in its place in another; or NULL.
typedef struct LayerRule {
    Placement *placement;
    const Value *counterpart;
} LayerRule;

typedef VEC(LayerRule) LayerRules;

static LayerRules rules_between(Layers *l, Arena *arena, const Block *from, const Block *to)
{
    PortSearch *s = l->s;
    Node *const *nodes = s->m->model->graph->nodes.items;
    const size_t *partners = sequence_align(arena, &l->sequence, from->nodes, to->nodes);
    LayerRules rules = {0};
    for (size_t at = from->nodes.start; at < from->nodes.end; at++) {
        size_t partner = partners[at - from->nodes.start];
        for (size_t i = 0; i < nodes[at]->outputs.count; i++) {
            const Value *value = nodes[at]->outputs.items[i],
                        *other = partner != NO_PARTNER && i < nodes[partner]->outputs.count
                                     ? nodes[partner]->outputs.items[i]
                                     : NULL;
            if (!value)
                continue;
            bool is_alike = other && site_of_value(s, other)->is_candidate &&
                            shapes_equal(&s->m->shapes[value->id], &s->m->shapes[other->id]);
            for (Placement *p = site_of_value(s, value)->placed; p; p = p->next)
                PUSH(arena, rules, ((LayerRule){p, is_alike ? other : NULL}));
        }
    }
    return rules;
}

static bool sources_are_alike(const Source *a, const Source *b)
{
    const Stack *x = &a->joins.items[0].stack, *y = &b->joins.items[0].stack;
    return a->lane == b->lane && same(a->stem, b->stem) && x->count == y->count &&
           x->views->dtype == y->views->dtype && shapes_equal(&x->views->shape, &y->views->shape);
}

static bool is_same_rule(const Placement *a, const Placement *b)
{
    return sources_are_alike(a->source, b->source) && a->join == b->join &&
           layouts_equal(&a->layout, &b->layout);
}

// The least at which the names and shapes of a layer's keys recur, where NaN hides the numbers.
static int64_t period_by_names(const Lane *lane, LayerRules rules)
{
    size_t first = SIZE_MAX, last = 0;
    EACH (rule, rules)
        if (rule->placement->source->lane == lane) {
            first = MIN(first, rule->placement->source->position);
            last = MAX(last, rule->placement->source->position);
        }
    for (size_t period = last - first + 1;
         first < last && period <= 2 * (last - first + 1) && last + period < lane->sources.count;
         period++) {
        size_t at = first;
        while (at <= last &&
               sources_are_alike(lane->sources.items[at], lane->sources.items[at + period]))
            at++;
        if (at > last)
            return (int64_t)period;
    }
    return 0;
}

// The first key of a value is the earliest, so those are a period apart. Most of them must agree.
static void learn_periods(Layers *l, const Block *first)
{
    PortSearch *s = l->s;
    Arena scratch = {0};
    LayerRules rules = rules_between(l, &scratch, first, first + 1);
    EACH (lane, s->lanes) {
        int64_t period = 0, lead = 0;
        EACH (rule, rules) {
            const Placement *p = rule->placement,
                            *q = rule->counterpart ? site_of_value(s, rule->counterpart)->placed
                                                   : NULL;
            while (q && !is_same_rule(p, q))
                q = q->next;
            if (!q || p->source->lane != *lane || q->is_carried)
                continue;
            int64_t step = (int64_t)q->source->position - (int64_t)p->source->position;
            period = lead ? period : step;
            lead += step == period ? 1 : -1;
        }
        if (lead && period > 0)
            (*lane)->period = period;
        else if (!(*lane)->period)
            (*lane)->period = period_by_names(*lane, rules);
    }
    arena_free(&scratch);
}

// False if the capture or the graph does not repeat there.
static bool image_of(const PortSearch *s, const LayerRule *rule, int direction, Placement *image)
{
    const Placement *p = rule->placement;
    const Lane *lane = p->source->lane;
    int64_t position = (int64_t)p->source->position + direction * lane->period;
    if (!rule->counterpart || !lane->period || position < 0 ||
        position >= (int64_t)lane->sources.count)
        return false;
    *image = (Placement){rule->counterpart, lane->sources.items[position], p->join,
                         p->layout,         .certainty = p->certainty,     .distance = INFINITY,
                         .is_carried = true};
    return sources_are_alike(p->source, image->source) &&
           image->join < image->source->joins.count && joining_of(image) == joining_of(p) &&
           stack_of(image)->size == stack_of(p)->size && placement_complete(s, image);
}

// Places what the rules of a block say of its neighbour, where that is free. With `only_all` it
// places nothing unless every rule applies. Returns whether every one does.
static bool carry(Layers *l, const Block *from, int direction, bool only_all)
{
    PortSearch *s = l->s;
    Arena scratch = {0};
    LayerRules rules = rules_between(l, &scratch, from, from + direction);
    bool all_apply = rules.count;
    Placement image;
    EACH (rule, rules)
        all_apply &= image_of(s, rule, direction, &image);
    for (size_t i = 0; i < rules.count && (all_apply || !only_all); i++) {
        Placement *p = rules.items[i].placement;
        if (!image_of(s, &rules.items[i], direction, &image))
            continue;
        Placement *rival = rival_of(s, &image, false);
        const Placement *first = site_of_value(s, image.value)->placed;
        if (rival) {
            bool agrees = rival->value == image.value && is_same_rule(p, rival);
            all_apply &= agrees;
            if (agrees && p->certainty == CERTAINTY_FIRM)
                rival->certainty = CERTAINTY_FIRM;
        } else if (is_copy(s, p) && !first) {
            all_apply = false;
        } else if (p->certainty || measured_distance(s, p) <= rounding_of(s, p)) {
            image.certainty = p->certainty ? p->certainty : CERTAINTY_FIRM;
            add_in_turn(s, arena_copy(s->arena, &image, sizeof image));
        }
    }
    arena_free(&scratch);
    return all_apply;
}

// Whether the numbers bear out most of the block's placements.
static bool is_borne_out(PortSearch *s, Stretch block)
{
    size_t close = 0, count = 0;
    EACH (value, s->values) {
        Placement *p = site_of_value(s, *value)->placed;
        if (!p || !stretch_has(block, place_of(s, *value)))
            continue;
        count++;
        close += p->distance <= DISTANCE_CLOSE || measured_distance(s, p) <= DISTANCE_CLOSE;
    }
    return 2 * close > count;
}

// ---- The walk

static void open_window(Layers *l, const Block *block)
{
    PortSearch *s = l->s;
    const Nodes *nodes = &s->m->model->graph->nodes;
    const Block *end = l->blocks.items + l->blocks.count, *last = block + (block + 1 < end);
    size_t known = s->window.end;
    while (last + 1 < end && last->nodes.end < block->nodes.end + FEWEST_NODES_AHEAD / 2)
        last++;
    s->settling = block->nodes;
    s->window = (Stretch){block->nodes.start, MAX(known, last->nodes.end)};
    s->values.count = 0;
    EACH (lane, s->lanes)
        (*lane)->follows = false;
    s->clock++;
    for (size_t at = s->window.start; at < s->window.end; at++)
        EACH_RESULT (result, nodes->items[at]) {
            PortSite *site = site_of_value(s, result);
            site->changed_at = at >= known ? s->clock : site->changed_at;
            if (site->is_candidate)
                PUSH(s->arena, s->values, result);
        }
    release_before(s, s->window.start);
}

static bool has_like_next(const Layers *l, const Block *block)
{
    return block->repeat && block + 1 < l->blocks.items + l->blocks.count &&
           block[1].repeat == block->repeat;
}

// What is known of one layer spares the next its guesses.
static void place_close_and_like_keys(Layers *l, const Block *block)
{
    place_close_keys(l->s);
    if (!has_like_next(l, block))
        return;
    learn_periods(l, block);
    carry(l, block, 1, false);
    place_close_keys(l->s);
}

static void settle(Layers *l, const Block *block)
{
    PortSearch *s = l->s;
    place_close_and_like_keys(l, block);
    if (s->window.end == s->m->model->graph->nodes.count)
        place_outputs(s);
    for (int round = 0; round < MOST_ROUNDS && (place_a_far_key(s) || test_loose_keys(s)); round++)
        place_close_and_like_keys(l, block);
}

// Returns whether the next layer agrees so well that it needs no search of its own.
static bool search_block(Layers *l, Block *block)
{
    open_window(l, block);
    settle(l, block);
    block->was_searched = true;
    if (block > l->blocks.items && has_like_next(l, block - 1))
        learn_periods(l, block - 1);
    if (!has_like_next(l, block))
        return false;
    learn_periods(l, block);
    bool agrees = carry(l, block, 1, false);
    agrees &= carry(l, block + 1, -1, false);
    return agrees && is_borne_out(l->s, block[1].nodes);
}

static void measure_reach(PortSearch *s, size_t blocks)
{
    size_t keys = 0, nodes = s->m->model->graph->nodes.count;
    EACH (lane, s->lanes)
        keys = MAX(keys, (*lane)->sources.count);
    s->keys_ahead = MAX(FEWEST_KEYS_AHEAD, 3 * keys / (2 * blocks));
    s->nodes_ahead = MAX(FEWEST_NODES_AHEAD, 3 * nodes / MAX(keys, 1));
    s->spare_trials = SPARE_TRIALS;
}

void search_layers(PortSearch *s)
{
    Layers l = {s};
    find_blocks(&l);
    measure_reach(s, MAX(l.blocks.count, 1));
    bool is_settled = false; // the block at hand has all its keys already
    EACH (block, l.blocks) {
        if (backend_failed(s->m->backend))
            return;
        is_settled = is_settled ? has_like_next(&l, block) && carry(&l, block, 1, true)
                                : search_block(&l, block);
        leave_sources_behind(s, block->nodes);
    }
    s->window = (Stretch){0};
    for (size_t i = l.blocks.count; i-- > 1;)
        if (l.blocks.items[i - 1].was_searched && has_like_next(&l, &l.blocks.items[i - 1]))
            carry(&l, &l.blocks.items[i], -1, false);
}
