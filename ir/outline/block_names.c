// The typical block's values are named first, from their labels. Each other block is then lined up
// with it, and a value takes its partner's name. Large weights pair only where their labels
// correspond too, so two that were swapped show as a difference.
#include "ir/outline/block_names.h"

#include "ir/ancestry.h"
#include "ir/text/ir_text.h"
#include "ir/walk.h"

#include <inttypes.h>
#include <stdio.h>

static const Home *home_of(const BlockNames *n, const Value *value)
{
    return &n->homes->of[value->id];
}

static const Node *node_at(const BlockNames *n, size_t place)
{
    return n->homes->sequence->graph->nodes.items[place];
}

// NO_PARTNER for a value that is at home in none.
static size_t block_of(const BlockNames *n, const Value *value)
{
    const Home *home = home_of(n, value);
    size_t place = home->is_weight ? home->users.start : home->maker;
    if (!stretch_has(repeat_stretch(n->repeat), place))
        return NO_PARTNER;
    size_t block = repeat_block_at(n->repeat, place);
    return home_is_in(home, repeat_block(n->repeat, block)) ? block : NO_PARTNER;
}

const char *label_below(const Value *value, const char *prefix)
{
    return prefix && starts_with(value->label, prefix) ? value->label + strlen(prefix) : NULL;
}

static Values values_in(const BlockNames *n, size_t block)
{
    Stretch stretch = repeat_block(n->repeat, block);
    Values values = weights_in(n->arena, n->homes, stretch);
    for (size_t place = stretch.start; place < stretch.end; place++)
        EACH_RESULT (result, node_at(n, place))
            PUSH(n->arena, values, result);
    return values;
}

static void name_typical(BlockNames *n)
{
    const char *prefix = repeat_prefix(n->arena, n->repeat, n->repeat->typical);
    Values values = values_in(n, n->repeat->typical);
    Map taken = {0};
    EACH (value, values) {
        const char *wanted = label_below(*value, prefix);
        wanted = wanted ? wanted : path_numbered((*value)->label, 0).rest;
        const char *name =
            map_claim_name(n->arena, &taken, wanted && wanted[0] ? wanted : (*value)->label);
        n->local[(*value)->id] = name;
        map_put(n->arena, &n->typical, name, *value);
    }
}

static bool same_but_for_digits(const char *a, const char *b)
{
    for (;; a++, b++) {
        a += strspn(a, DECIMAL_DIGITS);
        b += strspn(b, DECIMAL_DIGITS);
        if (*a != *b || !*a)
            return *a == *b;
    }
}

// Only its name tells a weight from another of its type, so two that were swapped must not pair.
static bool weights_correspond(const BlockNames *n, size_t block, const Value *own,
                               const Value *typical)
{
    int64_t ahead = (int64_t)block - (int64_t)n->repeat->typical;
    const char *a = own->label, *b = typical->label;
    for (;;) {
        Numbered x = path_numbered(a, 0), y = path_numbered(b, 0);
        if (!x.rest || !y.rest)
            return same_but_for_digits(a, b);
        if (x.stem_length != y.stem_length || strncmp(a, b, x.stem_length) != 0)
            return false;
        if (x.number != y.number)
            return x.number - y.number == ahead && same(x.rest, y.rest);
        a = x.rest;
        b = y.rest;
    }
}

typedef struct Twins {
    const Value *own, *typical;
} Twins;

typedef struct Pairing {
    BlockNames *names;
    size_t block;
    Map taken;          // the local names that this block has given out
    Map entry_taken;    // likewise for the block before the first
    VEC(Twins) counted; // weights that were paired though their names differ by a counter
} Pairing;

static void give_name(Pairing *p, const Value *value, const char *name)
{
    BlockNames *n = p->names;
    if (!n->local[value->id] && !map_put(n->arena, &p->taken, name, value))
        n->local[value->id] = name;
}

static bool is_known_by_counter(const Value *weight)
{
    return !ir_data_is_small(weight->data) && !path_numbered(weight->label, 0).rest;
}

// A small one's elements are compared, so its name does not matter.
static void pair_weights(Pairing *p, const Value *own, const Value *typical)
{
    BlockNames *n = p->names;
    if (ir_data_is_small(own->data) || weights_correspond(n, p->block, own, typical))
        give_name(p, own, n->local[typical->id]);
    if (n->local[own->id] && is_known_by_counter(own))
        PUSH(n->arena, p->counted, ((Twins){own, typical}));
}

static int compare_twins(const void *a, const void *b)
{
    return compare_naturally(((const Twins *)a)->typical->label,
                             ((const Twins *)b)->typical->label);
}

static void unpair(BlockNames *n, const Value *weight)
{
    if (block_of(n, weight) != n->repeat->typical)
        n->local[weight->id] = NULL;
}

// An exporter counts val_95, val_102 in the same order in each block, and on from one block to the
// next, unless two were swapped.
static void part_swapped_weights(Pairing *p)
{
    BlockNames *n = p->names;
    SORT(p->counted, compare_twins);
    for (size_t i = p->counted.count; i-- > 0;) {
        const Value *own = p->counted.items[i].own;
        const char *stem =
            arena_substring(n->arena, own->label, strcspn(own->label, DECIMAL_DIGITS));
        const Value *next = map_put(n->arena, &n->counters, stem, own);
        if (next && compare_naturally(own->label, next->label) > 0) {
            unpair(n, own);
            unpair(n, next);
        }
    }
}

static void pair_operands(Pairing *p, Value *own, const Value *typical)
{
    BlockNames *n = p->names;
    size_t source = block_of(n, typical);
    if (source == n->repeat->typical && home_of(n, typical)->is_weight) {
        if (home_of(n, own)->is_weight && block_of(n, own) == p->block && !n->local[own->id])
            pair_weights(p, own, typical);
    } else if (p->block == 0 && source != NO_PARTNER && source + 1 == n->repeat->typical &&
               block_of(n, own) == NO_PARTNER) {
        const char *name = n->local[typical->id];
        if (name && !map_get(&n->entry_names, own->label) &&
            !map_put(n->arena, &p->entry_taken, name, own)) {
            map_put(n->arena, &n->entry_names, own->label, name);
            PUSH(n->arena, n->entries, own);
        }
    }
}

static void pair_uses(Pairing *p, const Node *own, const Node *typical)
{
    Values uses = node_operands(p->names->arena, own),
           others = node_operands(p->names->arena, typical);
    for (size_t i = 0; i < MIN(uses.count, others.count); i++)
        pair_operands(p, uses.items[i], others.items[i]);
}

static void pair_results(Pairing *p, const Node *own, const Node *typical)
{
    for (size_t i = 0; i < MIN(own->outputs.count, typical->outputs.count); i++)
        if (own->outputs.items[i] && typical->outputs.items[i])
            give_name(p, own->outputs.items[i], p->names->local[typical->outputs.items[i]->id]);
}

// A value takes its partner's name. One without a partner keeps its own, unless that is in use.
static void name_block(BlockNames *n, size_t block)
{
    Pairing p = {n, block};
    Stretch stretch = repeat_block(n->repeat, block);
    const char *prefix = repeat_prefix(n->arena, n->repeat, block);
    Values values = values_in(n, block);
    EACH (value, values) {
        const char *name = label_below(*value, prefix);
        const Value *namesake = name ? map_get(&n->typical, name) : NULL;
        n->local[(*value)->id] = NULL;
        if (namesake && home_of(n, *value)->is_weight && home_of(n, namesake)->is_weight)
            give_name(&p, *value, name);
    }
    const size_t *partners = n->partners[block];
    for (size_t i = 0; i < stretch_length(stretch); i++)
        if (partners[i] != NO_PARTNER)
            pair_results(&p, node_at(n, stretch.start + i), node_at(n, partners[i]));
    // What one block makes for all, such as a mask, must read the same from any distance.
    size_t reach = n->repeat->cuts[MIN(block + 2, n->repeat->count)];
    EACH (value, values) {
        const char *name = label_below(*value, prefix);
        if (name && !map_get(&n->typical, name) && home_of(n, *value)->users.end <= reach)
            give_name(&p, *value, name);
    }
    for (size_t i = 0; i < stretch_length(stretch); i++)
        if (partners[i] != NO_PARTNER)
            pair_uses(&p, node_at(n, stretch.start + i), node_at(n, partners[i]));
    part_swapped_weights(&p);
}

// Its names are given, but its counters are part of the order.
static void count_typical(BlockNames *n, size_t block)
{
    Pairing p = {n, block};
    Values weights = weights_in(n->arena, n->homes, repeat_block(n->repeat, block));
    EACH (weight, weights)
        if (is_known_by_counter(*weight))
            PUSH(n->arena, p.counted, ((Twins){*weight, *weight}));
    part_swapped_weights(&p);
}

void block_names_assign(BlockNames *n)
{
    const Repeat *repeat = n->repeat;
    n->partners = NEW_ARRAY(n->arena, size_t *, repeat->count);
    name_typical(n);
    // The first comes last, since its entries are named after a later block's values.
    for (size_t b = repeat->count; b-- > 0;) {
        n->partners[b] = sequence_align(n->arena, n->homes->sequence, repeat_block(repeat, b),
                                        repeat_block(repeat, repeat->typical));
        (b == repeat->typical ? count_typical : name_block)(n, b);
    }
}

// An outside value that is this block's alone often has its number: past.{i}.key.
static void put_outside(Text *out, const BlockNames *n, const Value *value)
{
    Text name = {0};
    block_names_put(&name, n->outer, value);
    char number[24];
    size_t length =
        (size_t)snprintf(number, sizeof number, "%" PRId64, n->repeat->first + (int64_t)n->block);
    bool wanted = !home_of(n, value)->is_weight && block_of(n, value) == NO_PARTNER &&
                  is_used_only_in(home_of(n, value), repeat_block(n->repeat, n->block));
    for (const char *at = name.chars; at && *at;) {
        size_t digits = strspn(at, DECIMAL_DIGITS);
        if (wanted && digits == length && starts_with(at, number))
            text_format(out, "{%c}", n->letter);
        else
            text_add_bytes(out, at, MAX(digits, 1));
        at += MAX(digits, 1);
    }
    text_free(&name);
}

void block_names_put(Text *out, const BlockNames *n, const Value *value)
{
    if (!n) {
        text_add(out, value->label);
        return;
    }
    size_t block = block_of(n, value);
    if (block != NO_PARTNER && home_of(n, value)->inner) {
        text_format(out, "[%zu]", home_of(n, value)->inner);
        return;
    }
    const char *local = block != NO_PARTNER ? n->local[value->id]
                        : n->block == 0     ? map_get(&n->entry_names, value->label)
                                            : NULL;
    size_t behind = block == NO_PARTNER ? 1 : n->block - block;
    if (!local)
        put_outside(out, n, value);
    else if (behind)
        text_format(out, "[%c-%zu].%s", n->letter, behind, local);
    else
        text_format(out, "[%c].%s", n->letter, local);
}
