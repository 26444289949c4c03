// The search from its start to its matches. search.h says how it works.
//
// One name on two shapes is a failure, as a rule. But a port keeps the original's names and drops
// the batch axis, or gives a name to another value. So where the numbers show that A is laid out
// otherwise, under other names too, such tensors are paired by their numbers as well.
#include "judge/compare/search/search.h"

static bool is_in_doubt(const TensorMatch *match, bool may_reshape)
{
    const Shape *a = &match->a->data->view.shape, *b = &match->b->data->view.shape;
    return !shapes_equal(a, b) && !(may_reshape && shape_count(a) == shape_count(b));
}

static bool shows_a_port(const PairSearch *s, const Map *doubted)
{
    EACH (link, s->links)
        if (is_firm(*link) && !map_get(doubted, (*link)->a->tensor->name) &&
            !shapes_equal(&(*link)->a->wanted.view.shape, &(*link)->b->wanted.view.shape))
            return true;
    return false;
}

static unsigned arrangements_of(const Link *link)
{
    bool is_fused = false, is_replicated = false;
    EACH (other, link->a->links)
        is_fused |= is_firm(*other) && !cuts_overlap(&(*other)->cut, &link->cut);
    const Stack *ranks = &link->a->stacks[UNION_RANKS];
    for (int peer = -link->a->earlier_peers; link->joining == UNION_RANKS && peer < ranks->count;
         peer++)
        EACH (other, link->a->members[UNION_RANKS][peer]->links)
            is_replicated |= is_firm(*other) && (*other)->b == link->b && (*other)->a != link->a;
    return cut_arrangements(&link->cut, ranks) | (unsigned)is_fused << ARRANGED_FUSED |
           (unsigned)(link->cut.is_sliced && !is_fused) << ARRANGED_PADDED |
           (unsigned)(link->layout.rows.count > 0) << ARRANGED_SOME_TOKENS |
           (unsigned)(link->joining == UNION_SUM) << ARRANGED_SUMMED |
           (unsigned)(link->joining == UNION_ADDENDS) << ARRANGED_ADDENDS |
           (unsigned)is_replicated << ARRANGED_REPLICATED;
}

static TensorMatch match_of(Arena *arena, const Link *link)
{
    const Stack *stack = &link->a->stacks[link->joining];
    const Shape *whole = &link->b->wanted.view.shape;
    const char **keys = NEW_ARRAY(arena, const char *, (size_t)stack->count);
    for (int i = 0; i < stack->count; i++)
        keys[i] = link->a->members[link->joining][i]->tensor->name;
    int64_t tokens =
        whole->rank > 2 && whole->dims[whole->rank - 2] > 1 ? whole->dims[whole->rank - 2] : 0;
    TensorMatch match = {link->a->tensor, link->b->tensor, link->basis,
                         cut_as_binding(arena, &link->cut, stack, keys, tokens),
                         .arrangements = arrangements_of(link)};
    if (match.binding->kind == BINDING_KEY)
        match.binding = NULL;
    if (link->layout.rows.count) {
        const Subscript rows = subscript_of_rows(whole, link->layout.rows);
        match.part = arena_copy(arena, &rows, sizeof rows);
    }
    return match;
}

// A map lets batch axes differ only if it has a binding. So where no match has one, each that
// differs in its shape says so.
static void spell_out_shapes(Arena *arena, TensorMatches *matches)
{
    EACH (match, matches->all)
        if (match->basis != BASIS_NEAR && (match->binding || match->part))
            return;
    EACH (match, matches->all) {
        const Shape *wanted = &match->b->data->view.shape;
        if (match->basis <= BASIS_MAP || match->basis == BASIS_NEAR || match->keeps_shape ||
            shapes_equal(&match->a->data->view.shape, wanted))
            continue;
        Binding reshape = {BINDING_RESHAPE, .numbers = *wanted};
        if (wanted->rank > 1)
            reshape.numbers.dims[wanted->rank - 2] = -1;
        PUSH(arena, reshape.operands,
             arena_copy(arena, &(Binding){.key = match->a->name}, sizeof(Binding)));
        match->binding = arena_copy(arena, &reshape, sizeof reshape);
    }
}

// Whether floats follow the last that is paired. With no order, any that is left may follow.
static bool goes_on(const Lineup *side)
{
    for (size_t i = side->items.count; i-- > 0;) {
        const Item *item = side->items.items[i];
        if (!dtype_is_float(item->wanted.view.dtype) || item->wanted.is_blank)
            continue;
        if (!item->is_named && !item->original->is_settled)
            return true;
        if (side->is_ordered ? item->original == item : item->is_named)
            return false;
    }
    return false;
}

static bool is_lost(const PairSearch *s)
{
    const Item *result = s->b.result;
    return !(result && (result->is_named || result->original->is_settled)) && goes_on(&s->a) &&
           goes_on(&s->b);
}

// False if no tensor is left.
static bool mark_named(Lineup *side, const Map *named)
{
    bool has_free = false;
    EACH (item, side->items) {
        (*item)->is_named = map_get(named, (*item)->tensor->name);
        has_free |= !(*item)->is_named;
    }
    return has_free;
}

// It leaves out what names have paired, unless they are `doubted`. False if nothing is linked.
static bool search(PairSearch *s, const TensorSet *a, const TensorSet *b,
                   const TensorMatches *matches, const Map *doubted)
{
    Map named_a = {0}, named_b = {0};
    EACH (match, matches->all)
        if (!map_get(doubted, match->a->name)) {
            map_put(s->arena, &named_a, match->a->name, match);
            map_put(s->arena, &named_b, match->b->name, match);
        }
    if (matches->all.count == a->tensors.count || named_b.count == b->tensors.count)
        return false;
    *s = (PairSearch){s->arena, lineup_of(s->arena, a), lineup_of(s->arena, b),
                      a->holds_weights || b->holds_weights};
    if (!mark_named(&s->a, &named_a) || !mark_named(&s->b, &named_b))
        return false;
    join_stacks(s->arena, &s->a);
    find_originals(s->arena, &s->b);
    if (s->is_of_weights) {
        link_weights(s);
    } else {
        find_links(s, DISTANCE_CLOSE);
        settle_links(s);
    }
    find_links(s, DISTANCE_ALIKE);
    return s->links.count;
}

// The original's order is one for all ranks.
static void give_turns(const PairSearch *s, TensorMatches *matches)
{
    bool follows_b = s->b.is_ordered || !s->a.is_ordered;
    Map items = {0};
    EACH (item, (follows_b ? &s->b : &s->a)->items)
        map_put(s->arena, &items, (*item)->tensor->name, *item);
    EACH (match, matches->all) {
        const Item *item = map_get(&items, (follows_b ? match->b : match->a)->name);
        match->turn = item ? item->turn : 0;
    }
}

static void enter_links(PairSearch *s, TensorMatches *matches)
{
    size_t kept = 0;
    EACH (match, matches->all)
        if (!map_get(&matches->doubted, match->a->name))
            matches->all.items[kept++] = *match;
    matches->all.count = kept;
    EACH (link, s->links)
        if (is_firm(*link) || (!(*link)->is_dropped && !link_is_displaced(s, *link)))
            PUSH(s->arena, matches->all, match_of(s->arena, *link));
    EACH (match, s->misshapen)
        PUSH(s->arena, matches->all, *match);
    EACH (item, s->b.items)
        if ((*item)->original != *item)
            map_put(s->arena, &matches->originals, (*item)->tensor->name,
                    (*item)->original->tensor);
    spell_out_shapes(s->arena, matches);
    give_turns(s, matches);
    matches->is_lost = !s->is_of_weights && is_lost(s);
}

void match_by_numbers(Arena *arena, const TensorSet *a, const TensorSet *b, bool may_reshape,
                      TensorMatches *matches)
{
    PairSearch s = {arena};
    Map doubted = {0};
    EACH (match, matches->all)
        if (is_in_doubt(match, may_reshape))
            map_put(arena, &doubted, match->a->name, match->b);
    if (!search(&s, a, b, matches, &doubted))
        return;
    if (!doubted.count || shows_a_port(&s, &doubted))
        matches->doubted = doubted;
    else if (!search(&s, a, b, matches, &(Map){0}))
        return;
    enter_links(&s, matches);
}
