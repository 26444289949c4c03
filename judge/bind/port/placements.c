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
    Known *known = map_get_or_new_at(s->arena, &s->proposals,
                                     with_shape(with_shape(ranks, shape), &stack->views->shape),
                                     sizeof *known);
    if (!known->is_known)
        *known = (Known){true, layouts_proposed(s->arena, shape, stack)};
    return &known->layouts;
}

// Nothing comes after an output that could undo an order, so only one that the shape shows is a
// choice.
static bool is_hidden_order(const Placement *p)
{
    const Shape *stored = &stack_of(p)->views->shape;
    return p->cut.is_interleaved ||
           (p->cut.is_permuted && fits_but_for_batch(stored, &p->cut.shard));
}

bool placement_complete(const PortSearch *s, Placement *p)
{
    const Stack *stack = stack_of(p);
    return stack->views &&
           dtype_is_float(stack->views->dtype) == dtype_is_float(p->value->type.dtype) &&
           layout_cut(&p->layout, &s->m->shapes[p->value->id], stack, &p->cut) &&
           (p->cut.shards - 1) * p->cut.rank_step < stack->count &&
           !(site_of_value(s, p->value)->is_terminal && is_hidden_order(p));
}

// The length of the first input of token ids.
static int64_t token_count(const Matcher *m)
{
    EACH (input, m->model->graph->inputs) {
        const Key *key = m->found.by_value[(*input)->id];
        const View *view = key ? &key->data->view : NULL;
        if (view && view->shape.rank && !dtype_is_float(view->dtype))
            return view->shape.dims[view->shape.rank - 1] > 1
                       ? view->shape.dims[view->shape.rank - 1]
                       : 0;
    }
    return 0;
}

const Binding *binding_of(const PortSearch *s, Arena *arena, const Placement *p)
{
    const Stack *stack = stack_of(p);
    const char **keys = NEW_ARRAY(s->arena, const char *, (size_t)stack->count);
    for (int i = 0; i < stack->count; i++)
        keys[i] = p->source->members[p->joining][i]->claim->key->name;
    return cut_as_binding(arena, &p->cut, stack, keys, token_count(s->m));
}

Source *member_of(const Placement *p, int index)
{
    Source *const *members = p->source->members[p->joining];
    if (p->joining != JOIN_RANKS)
        return index < stack_of(p)->count ? members[index] : NULL;
    return index < p->cut.shards ? members[(ptrdiff_t)index * p->cut.rank_step] : NULL;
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
    return p->joining == JOIN_RANKS && p->cut.shards == 1 && !p->cut.is_sliced &&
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
            if (!(is_guess && may_give_way(s, *use)) && cuts_overlap(&(*use)->cut, &p->cut))
                return *use;
    return NULL;
}

bool is_used_up(const Source *source)
{
    int64_t used = 0;
    EACH (use, source->uses)
        used += shape_count(&(*use)->cut.size);
    return used >= source->stacks[JOIN_RANKS].size;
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
