// Which links are firm where the tensors are a model's weights, and not the values of a run.
//
// Nothing drifts here, and a fault spoils only its own tensor. But two weights that changed places,
// or one that was transposed, still have the right numbers. What gives them away is that a
// converter treats all layers alike. So the layers vote on what each family is, and the pairing
// that most of them have is imposed on the rest, whatever their own numbers say.
#include "judge/compare/search/search.h"

#include "ir/diff/digest.h"
#include "ir/tensorio/ggml_types.h"

#include <inttypes.h>

enum { SMALLEST_HEAD = 4, LARGEST_HEAD = 512 };

// A layout is grown from elements that are nearly equal, and quantised ones are not.
void propose_rotary_rows(Arena *arena, const Shape *shape, Layouts *layouts)
{
    int64_t rows = shape->dims[0], width = shape_span(shape, 1, shape->rank);
    for (int64_t head = SMALLEST_HEAD; head <= MIN(rows, LARGEST_HEAD); head += 2)
        for (int undoes = 0; undoes < 2 && rows % head == 0; undoes++) {
            int64_t inner = undoes ? head / 2 : 2;
            const Shape stored = {4, {rows / head, head / inner, inner, width}};
            const View digits = view_with_axes_swapped(view_packed(NULL, 0, &stored), 1, 2);
            PUSH(arena, *layouts, ((Layout){view_coalesced(digits)}));
        }
}

// How far quantising moves a tensor. An error is spread evenly over one step.
static double distance_of_steps(const Item *item)
{
    const StoredBlocks *stored = item->tensor->data->quantised;
    if (!stored || item->wanted.is_blank)
        return 0;
    return stored->norm_of_steps / sqrt(12 * (double)shape_count(&item->wanted.view.shape)) /
           item->wanted.spread;
}

static double farthest_copy(double of_steps)
{
    return fmin(DISTANCE_CLOSE + of_steps, DISTANCE_ALIKE);
}

static double coarsest_of(const Lineup *side)
{
    double coarsest = 0;
    EACH (item, side->items)
        coarsest = fmax(coarsest, distance_of_steps(*item));
    return coarsest;
}

static bool is_of_a_copy(const Link *link)
{
    return link->distance <= farthest_copy(distance_of_steps(link->a) + distance_of_steps(link->b));
}

static void make_firm(PairSearch *s, Link *link, Basis basis)
{
    link->basis = basis;
    link->is_dropped = false;
    take_seats(s, link, link);
}

static void vote(PairSearch *s, Map *ballots, Link *link)
{
    const View *digits = &link->layout.digits;
    uint64_t layout =
        digest_mix(digest_mix(link->a->type, link->b->type), (uint64_t)digits->offset);
    for (int axis = 0; axis < digits->shape.rank; axis++)
        layout = digest_mix(layout, (uint64_t)digits->strides[axis]);
    Links *votes = map_get_or_new(
        s->arena, ballots,
        arena_format(s->arena, "%s\n%s\n%" PRIx64, link->a->family, link->b->family, layout),
        sizeof *votes);
    PUSH(s->arena, *votes, link);
}

static int by_votes(const void *first, const void *second)
{
    const Links *x = first, *y = second;
    const Link *a = x->items[0], *b = y->items[0];
    return x->count != y->count ? ORDER_OF(y->count, x->count)
           : a->a != b->a       ? ORDER_OF(a->a->place, b->a->place)
                                : ORDER_OF(a->b->place, b->b->place);
}

static bool has_firm_link(const Item *a)
{
    EACH (link, a->links)
        if (is_firm(*link))
            return true;
    return false;
}

static void impose(PairSearch *s, const Links *votes)
{
    const Link *example = votes->items[0];
    // Where A stacks its experts, the number of one may be that of its layer by chance.
    if (votes->count == 1 && example->cut.is_sliced)
        return;
    EACH (link, *votes)
        if (!(*link)->a->is_named && !(*link)->b->is_named && !link_is_displaced(s, *link))
            make_firm(s, *link, BASIS_NUMBERS);
    if (!is_firm(example) && votes->count == 1)
        return;
    EACH (each, *(const Items *)map_get(&s->a.families, example->a->family)) {
        Item *a = *each, *b = item_in_layer(&s->b, example->b, a->layer);
        if (!b || a->is_named || b->is_named || b->type != example->b->type)
            continue;
        Link link = {a, b->original, example->joining, example->layout, .basis = BASIS_RULE};
        if (shapes_equal(&a->wanted.view.shape, &example->a->wanted.view.shape)) {
            if (link_complete(s, &link) && !link_is_displaced(s, &link))
                make_firm(s, link_add(s, &link), BASIS_RULE);
        } else if (!example->cut.is_sliced && !has_firm_link(a)) {
            a->is_named = b->is_named = true;
            PUSH(s->arena, s->misshapen,
                 ((TensorMatch){a->tensor, b->tensor, BASIS_RULE, .keeps_shape = true}));
        }
    }
}

void link_weights(PairSearch *s)
{
    Map ballots = {0};
    VEC(Links) rules = {0};
    find_links(s, farthest_copy(coarsest_of(&s->a) + coarsest_of(&s->b)));
    EACH (link, s->links)
        if (!(*link)->is_dropped && is_of_a_copy(*link) && (*link)->a->layer != NO_LAYER &&
            (*link)->a->layer == (*link)->b->layer)
            vote(s, &ballots, *link);
    EACH (entry, ballots)
        PUSH(s->arena, rules, *(const Links *)entry->value);
    SORT(rules, by_votes);
    EACH (votes, rules)
        impose(s, votes);
    // What no rule speaks of goes by its own numbers.
    EACH (each, s->links) {
        Link *link = *each;
        link->is_dropped |= link->a->is_named || link->b->is_named;
        if (!link->is_dropped && is_of_a_copy(link) && !link_is_displaced(s, link))
            make_firm(s, link, BASIS_NUMBERS);
    }
    // A tied embedding may be stored twice, and one of the two more coarsely.
    EACH (each, s->links) {
        Link *link = *each;
        if (link->a->layer == NO_LAYER && link->b->layer == NO_LAYER && is_of_a_copy(link) &&
            !link->a->is_named && !link->b->is_named && !has_firm_link(link->a))
            make_firm(s, link, BASIS_NUMBERS);
    }
    mark_settled(s);
}
