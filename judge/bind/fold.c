// Folding bindings into few rules.
//
// Each key gives one pair, and proposes a few rules that would give it: with a `*` for a number
// that its name shares with its value's label, and a `#` for its rank or for a number that only
// counts the keys. The rules that most pairs propose are tried first. One is taken only if each
// tensor that it matches has proposed it, or can be given a rule for its very name, which wins over
// a pattern. What is left goes line by line, so the rules never say more or less than the pairs.
#include "judge/bind/fold.h"

#include "judge/bind/matcher.h"
#include "judge/bind/origins.h"

#include <inttypes.h>

enum { MOST_CHOICES = 3 }; // of the number that is the layer, in a key and in a label

typedef struct Pair {
    const Key *key;
    const Binding *binding; // folded over ranks
    const char *target;
    const struct Proposal *taken;
    bool must_stay; // as an exception to a pattern
} Pair;

typedef struct Proposal {
    const char *from, *to;
    const char *pattern; // of the key that leads
    bool is_plain;       // it only renames
    size_t place;
    VEC(Pair *) pairs;
} Proposal;

typedef struct Folder {
    Arena *arena;
    Map tensors;     // its keys are the capture's own names
    Map plain_pairs; // by those names
    Map proposals;   // by their text
    VEC(Pair *) pairs;
    Map counters;
    bool knows_counters;
} Folder;

// ---- Ranks

static Binding *copy_without_operands(Arena *arena, const Binding *binding)
{
    Binding *copy = arena_copy(arena, binding, sizeof *copy);
    copy->operands = (Binding){0}.operands;
    return copy;
}

typedef const char *Renamer(Arena *arena, const char *key, const void *context);

static const Binding *renamed(Arena *arena, const Binding *binding, Renamer *rename,
                              const void *context)
{
    Binding *copy = copy_without_operands(arena, binding);
    if (binding->kind == BINDING_KEY && !binding->is_literal)
        copy->key = rename(arena, binding->key, context);
    EACH (operand, binding->operands) {
        const Binding *own = renamed(arena, *operand, rename, context);
        PUSH(arena, copy->operands, own);
    }
    return copy;
}

static const char *on_rank(Arena *arena, const char *key, const void *rank)
{
    return arena_format(arena, "rank%s/%s", (const char *)rank, ranked_key(key).name);
}

static bool takes_each_rank(Arena *arena, const Binding *call, const Map *keys)
{
    const Binding *first = binding_first_operand(call), *key = binding_sole_key(first);
    size_t count = call->operands.count;
    if (count < 2 || !key || key->is_literal)
        return false;
    for (size_t rank = 0; rank < count; rank++) {
        const Binding *wanted = renamed(arena, first, on_rank, arena_format(arena, "%zu", rank));
        if (!same(binding_text(arena, wanted, true),
                  binding_text(arena, call->operands.items[rank], true)))
            return false;
    }
    return !map_get(keys, on_rank(arena, key->key, arena_format(arena, "%zu", count)));
}

const Binding *binding_folded_over_ranks(Arena *arena, const Binding *binding, const Map *keys)
{
    Binding *copy = copy_without_operands(arena, binding);
    copy->is_literal = binding->kind == BINDING_KEY && key_needs_backticks(binding->key);
    EACH (operand, binding->operands) {
        const Binding *own = binding_folded_over_ranks(arena, *operand, keys);
        PUSH(arena, copy->operands, own);
    }
    if (binding->kind >= BINDING_CONCAT && takes_each_rank(arena, copy, keys)) {
        const Binding *each = renamed(arena, binding_first_operand(copy), on_rank, "#");
        copy->operands.count = 0;
        PUSH(arena, copy->operands, each);
    }
    return copy;
}

// ---- Layers

// Keys that are alike but for their numbers, and give the same value of their layers.
typedef struct Counter {
    int64_t number, layer; // of the first
    int64_t step;          // to the first of the next layer
    int64_t count;         // of the layers
    int width;             // to which zeros pad the number
} Counter;

// Which numbers of a name become wildcards.
typedef struct Wildcards {
    const char *layer; // NULL for none
    int skipped;       // so many numbers that equal it are not the layer
    bool hides_rank;
    int hidden;             // so many of its first other numbers
    const Counter *counter; // if set, its first number counts the keys, and tells the layer
} Wildcards;

static const char *with_wildcards(Arena *arena, const char *name, const void *wildcards)
{
    Wildcards left = *(const Wildcards *)wildcards;
    RankedKey ranked = ranked_key(name);
    Text text = {0};
    if (ranked.rank != NO_RANK && left.hides_rank)
        text_add(&text, "rank#/");
    else
        text_add_bytes(&text, name, (size_t)(ranked.name - name));
    for (const char *c = ranked.name; *c;) {
        size_t digits = strspn(c, DECIMAL_DIGITS),
               length = digits ? digits : strcspn(c, DECIMAL_DIGITS);
        const Counter *counter = left.counter;
        int64_t first = digits && counter
                            ? strtoll(c, NULL, 10) - counter->step * strtoll(left.layer, NULL, 10)
                            : -1;
        if (first >= 0) {
            text_format(&text, "{%0*" PRId64 "+%" PRId64 "*<%" PRId64 "}", counter->width, first,
                        counter->step, counter->count);
            left = (Wildcards){.hidden = left.hidden};
        } else if (left.layer && !counter && digits == strlen(left.layer) &&
                   starts_with(c, left.layer) && left.skipped-- == 0) {
            text_add_char(&text, '*');
        } else if (digits && left.hidden-- > 0) {
            text_add_char(&text, '#');
        } else {
            text_add_bytes(&text, c, length);
        }
        c += length;
    }
    return text_finish(&text, arena);
}

static void propose(Folder *f, Pair *pair, Wildcards wildcards, const char *to)
{
    const Binding *binding = renamed(f->arena, pair->binding, with_wildcards, &wildcards),
                  *lead = binding_first_key(binding); // as no key has a second star
    if (lead->is_literal || count_stars(lead->key) != count_stars(to))
        return;
    const char *from = binding_text(f->arena, binding, true), *pattern = lead->key;
    if (!binding_sole_key(binding) && starts_with(pattern, "rank#/"))
        pattern = arena_format(f->arena, "rank0/%s", pattern + strlen("rank#/"));
    Proposal *proposal = map_get_or_new(
        f->arena, &f->proposals, arena_format(f->arena, "%s\n%s", from, to), sizeof *proposal);
    if (!proposal->from)
        *proposal = (Proposal){from, to, pattern, binding->kind == BINDING_KEY, f->proposals.count};
    if (!proposal->pairs.count || proposal->pairs.items[proposal->pairs.count - 1] != pair)
        PUSH(f->arena, proposal->pairs, pair);
}

// Inside a concat or a sum, a `#` can only be the rank.
static void propose_with_layer(Folder *f, Pair *pair, const char *layer, const char *to)
{
    static const int HIDDEN[] = {0, 0, 1, INT32_MAX};
    size_t choices = binding_sole_key(pair->binding) ? COUNT_OF(HIDDEN) : 1;
    for (int skipped = 0; skipped < (layer ? MOST_CHOICES : 1); skipped++)
        for (size_t i = 0; i < choices; i++)
            propose(f, pair, (Wildcards){layer, skipped, i > 0, HIDDEN[i]}, to);
}

// Names such as t17 or 0041_Qcur-1 begin with their place in the run. The first pass over the pairs
// learns how that grows, and the second proposes it.
static void propose_with_counter(Folder *f, Pair *pair, const char *layer, const char *to)
{
    const char *digits = strpbrk(ranked_key(key_first_read(pair->key)).name, DECIMAL_DIGITS);
    if (!digits || strspn(digits, DECIMAL_DIGITS) > MOST_COUNTED_DIGITS ||
        strlen(layer) > MOST_COUNTED_DIGITS)
        return;
    const Binding *plain = renamed(f->arena, pair->binding, with_wildcards,
                                   &(Wildcards){.hides_rank = true, .hidden = INT32_MAX});
    const char *kind = arena_format(f->arena, "%s\n%s", binding_text(f->arena, plain, true), to);
    const Counter own = {strtoll(digits, NULL, 10), strtoll(layer, NULL, 10), 0, 0,
                         *digits == '0' ? (int)strspn(digits, DECIMAL_DIGITS) : 1};
    Counter *counter = map_get_or_new(f->arena, &f->counters, kind, sizeof *counter);
    if (!counter->width)
        *counter = own;
    else if (!counter->step && own.layer == counter->layer + 1)
        counter->step = own.number - counter->number;
    counter->count = MAX(counter->count, own.layer + 1);
    bool is_sole = binding_sole_key(pair->binding);
    if (f->knows_counters && counter->step > 1)
        propose(f, pair, (Wildcards){layer, 0, is_sole, is_sole ? INT32_MAX : 0, counter}, to);
}

static void propose_rules(Folder *f, Pair *pair)
{
    const char *target = pair->target, *number = target, *end = target + strcspn(target, "[");
    for (int i = 0; i < MOST_CHOICES && (number += strcspn(number, DECIMAL_DIGITS)) < end; i++) {
        const char *layer = arena_substring(f->arena, number, strspn(number, DECIMAL_DIGITS));
        const char *to = arena_format(f->arena, "%.*s*%s", (int)(number - target), target,
                                      number + strlen(layer));
        if (!f->knows_counters)
            propose_with_layer(f, pair, layer, to);
        propose_with_counter(f, pair, layer, to);
        number += strlen(layer);
    }
    if (!f->knows_counters)
        propose_with_layer(f, pair, NULL, target);
}

static void try_proposal(Folder *f, const Proposal *proposal)
{
    size_t open = 0;
    EACH (pair, proposal->pairs)
        open += !(*pair)->taken && !(*pair)->must_stay;
    if (open < 2 || open < proposal->pairs.count)
        return;
    Arena scratch = {0};
    Map members = {0};
    EACH (pair, proposal->pairs)
        map_put(&scratch, &members, key_first_read((*pair)->key), *pair);
    VEC(Pair *) exceptions = {0};
    size_t given = 0, matched = 0;
    EACH (tensor, f->tensors) {
        const char *to = name_rewrite(&scratch, proposal->pattern, proposal->to, tensor->key);
        if (!to)
            continue;
        matched++;
        Pair *member = map_get(&members, tensor->key),
             *other = map_get(&f->plain_pairs, tensor->key);
        if (member)
            given += same(to, member->target);
        else if (proposal->is_plain && other && !other->taken)
            PUSH(&scratch, exceptions, other);
    }
    if (given == open && matched == given + exceptions.count && exceptions.count < given - 1) {
        EACH (pair, proposal->pairs)
            (*pair)->taken = proposal;
        EACH (pair, exceptions)
            (*pair)->must_stay = true;
    }
    arena_free(&scratch);
}

static int compare_proposals(const void *left, const void *right)
{
    const Proposal *a = *(Proposal *const *)left, *b = *(Proposal *const *)right;
    return a->pairs.count != b->pairs.count ? ORDER_OF(b->pairs.count, a->pairs.count)
                                            : ORDER_OF(a->place, b->place);
}

FoldedRules fold_targets(Arena *arena, KeyTargets targets, const Map *tensors)
{
    Folder f = {arena, *tensors};
    EACH (each, targets) {
        const Key *key = each->key;
        const Binding *binding = binding_folded_over_ranks(
            arena, key->binding ? key->binding : &(Binding){.key = key->name}, tensors);
        Pair *pair = arena_copy(arena, &(Pair){key, binding, each->target}, sizeof *pair);
        PUSH(arena, f.pairs, pair);
        if (!key->binding)
            map_put(arena, &f.plain_pairs, key->name, pair);
        propose_rules(&f, pair);
    }
    f.knows_counters = true;
    EACH (pair, f.pairs)
        propose_rules(&f, *pair);
    VEC(const Proposal *) proposals = {0};
    EACH (entry, f.proposals)
        PUSH(arena, proposals, entry->value);
    SORT(proposals, compare_proposals);
    EACH (proposal, proposals)
        try_proposal(&f, *proposal);

    FoldedRules rules = {0};
    EACH (each, f.pairs) {
        const Pair *pair = *each;
        if (!pair->taken)
            PUSH(arena, rules,
                 ((FoldedRule){binding_text(arena, pair->binding, true), pair->target, pair->key}));
        else if (pair->taken->pairs.items[0] == pair)
            PUSH(arena, rules, ((FoldedRule){pair->taken->from, pair->taken->to, pair->key}));
    }
    return rules;
}

// ---- The pairs of a matching

// NULL if it needs no rule: its name will find its value again, or bindings read all of it.
static const char *target_of(Arena *arena, const NameIndex *values, const Matching *matching,
                             const Key *key)
{
    if (key->way == WAY_BOUND)
        return is_read_in_part(key) ? target_of_way(arena, WAY_OWN) : NULL;
    if (!way_finds_value(key->way) || !key->value)
        return target_of_way(arena, key->way);
    const Value *value = key->value, *whole = whole_of_part(value) ? whole_of_part(value) : value;
    const Key *first = matching->by_value[value->id];
    bool is_alone = first == key && !key->next && !key->copies.count && !key->share_read,
         is_input = !value->producer && !value->data;
    if ((key->way == WAY_NAME || key->way == WAY_LABEL) && is_alone && !is_input)
        return NULL;
    return arena_format(arena, "%s%s", value_called(values, whole->label) == whole ? "" : "%",
                        value == whole ? value->label : value->name);
}

FoldedRules fold_matchings(Arena *arena, const Model *model, Matchings steps,
                           const Map *is_left_out)
{
    NameIndex values = {arena};
    KeyTargets targets = {0};
    Map tensors = {0};
    names_index(&values, model->graph);
    EACH (step, steps) {
        Map fresh = {0};
        EACH (key, (*step)->keys)
            if (!(*key)->binding && (*key)->way != WAY_UNDISTURBED &&
                !map_put(arena, &tensors, (*key)->name, *key))
                map_put(arena, &fresh, (*key)->name, *key);
        EACH (key, (*step)->keys) {
            const char *target = target_of(arena, &values, *step, *key);
            if (target && map_get(&fresh, key_first_read(*key)) &&
                !map_get(is_left_out, (*key)->name))
                PUSH(arena, targets, ((KeyTarget){*key, target}));
        }
    }
    return fold_targets(arena, targets, &tensors);
}
