// Putting a key at a value, and taking it away again. No element of a key is at two values.
#include "judge/bind/port/search.h"

#include "ir/diff/digest.h"

static uint64_t with_shape(uint64_t digest, const Shape *shape)
{
    for (int axis = 0; axis < shape->rank; axis++)
        digest = digest_mix(digest, (uint64_t)shape->dims[axis]);
    return digest_mix(digest, (uint64_t)shape->rank);
}

// A model has few shapes, so each pair of them is worked out once.
const Layouts *proposals_for(PortSearch *s, const Value *value, const Stack *stack)
{
    typedef struct Known {
        bool is_known;
        Layouts layouts;
    } Known;
    const Shape *shape = &s->m->shapes[value->id];
    uint64_t ranks = stack->is_sum ? 1 : (uint64_t)stack->count;
    if (stack->pieces.count)
        ranks = with_shape((uint64_t)stack->pieces.count, &stack->pieces.views->shape);
    Known *known = map_get_or_new_at(s->arena, &s->proposals,
                                     with_shape(with_shape(ranks, shape), &stack->views->shape),
                                     sizeof *known);
    if (!known->is_known)
        *known = (Known){true, layouts_proposed(s->arena, shape, stack)};
    return &known->layouts;
}

bool has_proposals(PortSearch *s, const Value *value, const Source *source)
{
    EACH (join, source->joins)
        if ((join == source->joins.items || join->kind == JOIN_PIECES) &&
            proposals_for(s, value, &join->stack)->count)
            return true;
    return false;
}

// Nothing comes after an output that could undo an order, so only one that the shape shows is a
// choice.
static bool is_hidden_order(const Placement *p)
{
    const Shape *stored = &stack_of(p)->views->shape;
    return p->cut.is_interleaved ||
           (p->cut.is_permuted && fits_but_for_batch(stored, &p->cut.shard));
}

// An axis of heads has no last rows, and ranks whose shapes differ hold pieces of all rows.
static bool has_rows_of_tokens(const PortSearch *s, const Placement *p)
{
    const Shape *shape = &s->m->shapes[p->value->id];
    const Sources *peers = p->source->peers;
    return !p->layout.rows.count ||
           ((!s->tokens || shape->dims[shape->rank - 2] % s->tokens == 0) &&
            (size_t)peers->items[0]->joins.items->count == peers->count);
}

// Only the last piece can be all padding.
static bool reads_its_pieces(const Placement *p)
{
    const Stack *stack = stack_of(p);
    int64_t pieces = stack->pieces.count;
    return !pieces || (!p->cut.is_sliced ||
                       pieces * shape_count(&p->cut.size) > MAX(1, pieces - 2) * stack->size);
}

bool placement_complete(const PortSearch *s, Placement *p)
{
    const Stack *stack = stack_of(p);
    return has_rows_of_tokens(s, p) &&
           dtype_is_float(stack->views->dtype) == dtype_is_float(p->value->type.dtype) &&
           layout_cut(&p->layout, &s->m->shapes[p->value->id], stack, &p->cut) &&
           (p->cut.shards - 1) * p->cut.rank_step < stack->count && reads_its_pieces(p) &&
           !(site_of_value(s, p->value)->is_terminal && is_hidden_order(p));
}

const Binding *binding_of(const PortSearch *s, Arena *arena, const Placement *p)
{
    const Join *join = &p->source->joins.items[p->join];
    const char **keys = NEW_ARRAY(s->arena, const char *, (size_t)join->count);
    for (int i = 0; i < join->count; i++)
        keys[i] = join->members[i]->claim->key->name;
    return cut_as_binding(arena, &p->cut, &join->stack, keys, s->tokens);
}

Source *member_of(const Placement *p, int index)
{
    const Join *join = &p->source->joins.items[p->join];
    if (join->kind != JOIN_RANKS)
        return index < join->count ? join->members[index] : NULL;
    return index < p->cut.shards ? join->members[(ptrdiff_t)index * p->cut.rank_step] : NULL;
}

bool may_overlap(const Placement *a, const Placement *b)
{
    return stack_of(a)->size != stack_of(b)->size || cuts_overlap(&a->cut, &b->cut);
}

bool is_copy(const PortSearch *s, const Placement *p)
{
    return site_of_value(s, p->value)->placed != p;
}

bool is_as_hinted(const PortSearch *s, const Placement *p)
{
    return p->source->hint && site_of_value(s, p->source->hint)->origin == p->value;
}

bool is_plain(const Placement *p)
{
    return joining_of(p) == JOIN_RANKS && p->cut.shards == 1 && !p->cut.is_sliced &&
           !p->cut.is_permuted && fits_but_for_batch(&stack_of(p)->views->shape, &p->cut.shard);
}

bool is_part_at_a_part(const Placement *p)
{
    return p->cut.is_sliced && moved_by(p->value->producer);
}

// A part of a faulty tensor may be right, and so be a slice of the value before it.
static bool may_give_way(const PortSearch *s, const Placement *p)
{
    return is_copy(s, p) || is_part_at_a_part(p);
}

bool has_room(const PortSearch *s, const Source *source)
{
    EACH (use, source->uses)
        if (may_give_way(s, *use))
            return true;
    return !is_used_up(source);
}

Placement *rival_of(const PortSearch *s, const Placement *p, bool is_guess)
{
    const Source *member;
    for (int i = 0; (member = member_of(p, i)); i++)
        EACH (use, member->uses)
            if (!(is_guess && may_give_way(s, *use)) && may_overlap(*use, p))
                return *use;
    return NULL;
}

bool is_used_up(const Source *source)
{
    int64_t used = 0;
    EACH (use, source->uses)
        used += shape_count(&(*use)->cut.size);
    return used >= shape_count(&view_of(source)->shape);
}

double rounding_of(const PortSearch *s, const Placement *p)
{
    DType stored = stack_of(p)->views->dtype;
    return fmax(fmax(distance_of_rounding(stored), distance_of_rounding(p->value->type.dtype)),
                dtype_is_float(stored) ? distance_of_rounding(s->narrowest) : 0);
}

double measured_distance(PortSearch *s, Placement *p)
{
    if (!p->is_measured) {
        const Wanted *own = own_value(s, p->value);
        p->distance =
            own ? layout_distance(own, stack_of(p), &p->layout, MANY_SAMPLES, INFINITY) : INFINITY;
        p->is_measured = true;
    }
    return p->distance;
}

bool is_within_rounding(PortSearch *s, Placement *p, double roundings)
{
    // One that was so before the keys ahead of it were placed need not be measured again.
    double most = roundings * rounding_of(s, p);
    return p->distance <= most || measured_distance(s, p) <= most;
}

static void note_change(PortSearch *s, const Placement *p)
{
    if (stretch_has(s->window, place_of(s, p->value)))
        forget_after(s, p->value, p->distance > rounding_of(s, p));
}

void add_placement(PortSearch *s, Placement *p)
{
    Placement **slot = &site_of_value(s, p->value)->placed;
    while (*slot)
        slot = &(*slot)->next;
    *slot = p;
    p->next = NULL;
    Source *member;
    for (int i = 0; (member = member_of(p, i)); i++)
        PUSH(s->arena, member->uses, p);
    if (!is_copy(s, p))
        note_change(s, p);
}

void add_in_turn(PortSearch *s, Placement *p)
{
    Placement **first = &site_of_value(s, p->value)->placed, *before = *first;
    bool leads = before && before->source->lane == p->source->lane &&
                 before->source->turn < p->source->turn &&
                 p->layout.rows.count == before->layout.rows.count;
    *first = leads ? NULL : before;
    add_placement(s, p);
    p->next = leads ? before : NULL;
}

void remove_placement(PortSearch *s, Placement *p)
{
    bool was_copy = is_copy(s, p);
    Placement **slot = &site_of_value(s, p->value)->placed;
    while (*slot != p)
        slot = &(*slot)->next;
    *slot = p->next;
    Source *member;
    for (int i = 0; (member = member_of(p, i)); i++) {
        size_t kept = 0;
        EACH (use, member->uses)
            if (*use != p)
                member->uses.items[kept++] = *use;
        member->uses.count = kept;
    }
    if (!was_copy)
        note_change(s, p);
}
